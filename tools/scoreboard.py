"""Writes docs/results/scoreboard.md from the results that ship with the zoo."""

import collections
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import table
from benchmarks.trials import Result
from substrates_rl.zoo import zoo_results
from tools.zoo import AIDS, HELD_OUT

PAGE = Path(__file__).parent.parent / "docs" / "results" / "scoreboard.md"
_PUBLISHED = {"random": "Random", "acb": "ACB", "vmpo": "V-MPO", "opre": "OPRE"}
_COST = ("Steps", "Minutes", "Training used")


def page(results: Sequence[Result]) -> str:
    """`results` must all have been scored."""
    scored = [result for result in results if result["score"] is not None]
    held_out = [result for result in scored if result["name"] in HELD_OUT]
    tuned = [result for result in scored if result["name"] not in HELD_OUT]
    groups = {
        "All": scored,
        "Open": tuned,
        "Held out": held_out,
        "With a teacher": [result for result in scored if "teacher" in result["aids"]],
        "Without one": [result for result in scored if "teacher" not in result["aids"]],
    }
    summary = [_summary_row(name, group) for name, group in groups.items() if group]
    columns = ("Substrate", "Scenarios", "Zoo", *_PUBLISHED.values(), *_COST)
    unscored = [_self_play_row(result) for result in results if result["score"] is None]
    machines = collections.Counter(result["hardware"].partition(" of ")[2] for result in results)
    used = [(aid, text) for aid, text in AIDS.items() if any(aid in r["aids"] for r in results)]
    episodes = min(result["episodes"] for result in results)
    return f"""# Scoreboard

This page compares the agents that come with the package with DeepMind's published agents: ACB,
V-MPO and OPRE. Ours were trained with `--recipe zoo`. [The zoo](zoo.md) describes the method and
its [limits](zoo.md#limits).

A [score](../guides/evaluation.md#scores) runs from a scenario's worst published return, at 0, to
its best, at 1, and is clipped to that range. Ours are those of the shipped files, with 95%
intervals over {episodes} episodes of each scenario. Each comes from one training run, so the
intervals leave out the spread between seeds. **Bold** marks the best score in a row.

`python -m tools.scoreboard` makes this page from
[results.jsonl](../../substrates_rl/zoo/results.jsonl), which also has each scenario's return.

{table(("Substrates", "Count", "Scenarios", "Zoo", *_PUBLISHED.values()), summary)}

## Open substrates

We saw the scores of these substrates' scenarios while we tuned the recipes.

{table(columns, map(_scored_row, tuned))}

## Held-out substrates

Each of these has the recipe of an open substrate of its family. Their scenarios were played only
once, by the shipped files.

{table(columns, map(_scored_row, held_out))}

## Substrates without bots

We could not obtain the bots for any scenario of these substrates. The table has per-capita returns
in self-play, which are not part of the score.

{table(("Substrate", "Zoo", "Random", *_COST), unscored)}

## What training used

The published agents each trained for 10⁹ steps, on pixels and their own rewards, with a network for
each player. Our steps are those of all players together, and minutes are on one core.
The words in the column "Training used" mean the following.

{table(("Word", "Meaning"), used)}

{table(("Machine", "Substrates"), ((name, str(count)) for name, count in machines.most_common()))}
"""


def _summary_row(name: str, group: Sequence[Result]) -> list[str]:
    score = statistics.fmean(result["score"] for result in group)
    intervals = (result["ci95"] for result in group)
    margin = math.hypot(*((high - low) / 2 for low, high in intervals)) / len(group)
    published = [
        statistics.fmean(result["published"][key] for result in group) for key in _PUBLISHED
    ]
    scores = _scores(score, f" ± {margin:.3f}", published, digits=3)
    return [name, str(len(group)), str(sum(len(result["returns"]) for result in group)), *scores]


def _scored_row(result: Result) -> list[str]:
    interval = " ({:.2f}–{:.2f})".format(*result["ci95"])
    scores = _scores(result["score"], interval, [result["published"][k] for k in _PUBLISHED], 2)
    return [f"`{result['name']}`", str(len(result["returns"])), *scores, *_cost(result)]


def _self_play_row(result: Result) -> list[str]:
    returns = ("{:.1f} ± {:.1f}".format(*result["returns"][k]) for k in ("self_play", "random"))
    return [f"`{result['name']}`", *returns, *_cost(result)]


def _scores(ours: float, interval: str, published: Sequence[float], digits: int) -> list[str]:
    scores = [round(score, digits) for score in (ours, *published)]
    texts = [("**{}**" if x == max(scores) else "{}").format(f"{x:.{digits}f}") for x in scores]
    return [texts[0] + interval, *texts[1:]]


def _cost(result: Result) -> list[str]:
    steps, minutes = result["agent_steps"] / 1e6, result["seconds"] / 60
    return [f"{steps:.1f}M", f"{minutes:.0f}", ", ".join(result["aids"])]


def main() -> None:
    results = list(zoo_results().values())
    if unscored := [result["name"] for result in results if "score" not in result]:
        raise SystemExit(f"{unscored[0]} has no score yet. Run `python -m tools.zoo score`.")
    PAGE.write_text(page(results), "utf-8")


if __name__ == "__main__":
    main()
