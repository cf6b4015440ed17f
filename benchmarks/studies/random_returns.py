"""A random focal policy beside its published returns: a check of the whole evaluation harness."""

import argparse
import math

import substrates_rl as srl
from benchmarks import measure
from benchmarks.peers.venvs import peer_command
from scenarios.scoring import Estimate, estimate
from scenarios.spec import ScenarioError
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.players import bot_files
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.selection import all_official

_PUBLISHED_EPISODES = 100


def runnable_scenarios() -> list[str]:
    backgrounds, names = Backgrounds(bot_files.bots_folder()), []
    for name, scenario in all_official().items():
        try:
            backgrounds.resolve(scenario, load_substrate(scenario.substrate))
        except ScenarioError:
            continue
        names.append(name)
    return names


def stock_return(scenario: str, bots: object, episodes: int) -> Estimate:
    command = peer_command("tensorflow", "stock_evaluation", bots, scenario, episodes)
    return estimate(measure.run(command).report["returns"])


def with_margin(mean: float | None, high: float | None) -> str:
    return "" if mean is None or high is None else f"{mean:.2f} ± {high - mean:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="default: all that have a published row")
    parser.add_argument("--episodes", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stock-episodes", type=int, default=0, help="also run stock Melting Pot")
    parser.add_argument("--out", help="the evaluation's folder")
    parser.add_argument("--resume", action="store_true", help="go on with the evaluation in --out")
    arguments = parser.parse_args()
    baselines, bots = load_baselines(), bot_files.bots_folder()
    if baselines is None or bots is None:
        parser.error("run `substrates-rl fetch bots` and `substrates-rl fetch baselines` first")
    names = arguments.scenarios or [name for name in runnable_scenarios() if name in baselines]
    result = srl.evaluate(
        "random",
        names,
        episodes=arguments.episodes,
        seed=arguments.seed,
        out=arguments.out,
        resume=arguments.resume,
    )
    rows = []
    for score in result.scenarios:
        mean, high = score["focal_per_capita_return"], score["ci95"][1]
        published = score["published"]["random"]["focal_per_capita_return"]
        # The published figure is a mean of episodes too, with the same spread.
        allowed = (high - mean) * math.sqrt(1 + arguments.episodes / _PUBLISHED_EPISODES)
        agrees = "yes" if abs(mean - published) <= allowed + 1e-9 else "no"
        rows.append([score["name"], with_margin(mean, high), f"{published:.2f}", agrees])
        if arguments.stock_episodes:
            stock = stock_return(score["name"], bots, arguments.stock_episodes)
            rows[-1].append(with_margin(stock.mean, stock.high))
    header = ["Scenario", "Ours", "Published", "Within noise", "Stock"]
    measure.print_table(header[: len(rows[0])], rows)


if __name__ == "__main__":
    main()
