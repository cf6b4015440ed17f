"""What a league costs in environment steps a second, against self-play."""

import argparse
import statistics

import substrates_rl as srl
from benchmarks import measure
from benchmarks.speed.training import STANDARD_JOB
from benchmarks.turns import update_speeds
from substrates_rl.config.schema import as_config

JOBS = {
    "standard job": srl.Config.load(STANDARD_JOB),
    "arena, shared": as_config(
        {"substrate": "stag_hunt_in_the_matrix__arena", "recipe": "general"}
    ),
    "coins, shared": as_config({"substrate": "coins", "recipe": "general"}),
    "cooking, shared": as_config(
        {"substrate": "collaborative_cooking__cramped", "recipe": "general"}
    ),
}
# The pool fills during the warm-up, and short episodes let every environment draw from it.
_WARM_UP, _EPISODE_STEPS = 24, 500
LEAGUES = {
    "past": ("past", {}),
    "diverse, training partners": ("diverse", {"partner_steps": 10**10}),
    "diverse": ("diverse", {"partner_steps": 1}),
    "hardest": ("hardest", {"partner_steps": 1}),
    "diverse, with advice": ("diverse", {"partner_steps": 1, "advice": 1}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=40)
    updates, rows = parser.parse_args().updates, []
    for name, job in JOBS.items():
        plain = job.replace(rollout=job.rollout.replace(episode_steps=_EPISODE_STEPS))
        configs = [
            plain.replace(league=league, league_options={"snapshot_steps": 1} | options)
            for league, options in LEAGUES.values()
        ]
        # Every seat counts as an agent step, so these are in proportion to environment steps.
        alone, *others = map(
            statistics.harmonic_mean, update_speeds([plain, *configs], updates, _WARM_UP)
        )
        rows.append([name, *(f"{speed / alone:.2f}×" for speed in others)])
    measure.print_table(["Job", *LEAGUES], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
