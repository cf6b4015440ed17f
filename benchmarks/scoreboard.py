"""Writes docs/scoreboard.md from the results that ship with the zoo."""

import collections
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import table
from benchmarks.trials import Result
from benchmarks.zoo import AIDS, HELD_OUT
from substrates_rl.zoo import zoo_results

PAGE = Path(__file__).parent.parent / "docs" / "scoreboard.md"
_PUBLISHED = {"random": "Random", "acb": "ACB", "vmpo": "V-MPO", "opre": "OPRE"}
_COST = ("Steps", "Minutes", "Training used")


def page(results: Sequence[Result]) -> str:
    """`results` must all have been scored."""
    scored = [own for own in results if own["score"] is not None]
    held_out = [own for own in scored if own["name"] in HELD_OUT]
    tuned = [own for own in scored if own["name"] not in HELD_OUT]
    groups = {
        "All": scored,
        "Open": tuned,
        "Held out": held_out,
        "With a teacher": [own for own in scored if "teacher" in own["aids"]],
        "Without one": [own for own in scored if "teacher" not in own["aids"]],
    }
    summary = [_summary_row(name, group) for name, group in groups.items() if group]
    columns = ("Substrate", "Scenarios", "Zoo", *_PUBLISHED.values(), *_COST)
    unscored = [_self_play_row(own) for own in results if own["score"] is None]
    machines = collections.Counter(own["hardware"].partition(" of ")[2] for own in results)
    used = [(aid, text) for aid, text in AIDS.items() if any(aid in r["aids"] for r in results)]
    episodes = min(own["episodes"] for own in results)
    return f"""# Scoreboard

`python -m benchmarks.scoreboard` makes this page from
[results.jsonl](../substrates_rl/zoo/results.jsonl), which has each scenario's return too.
[The zoo](zoo.md) has the method and its [limits](zoo.md#limits).

Scores are [clipped](evaluation.md) to run from a scenario's worst published return, at 0, to its
best, at 1. Ours are of the shipped files, with 95% intervals over {episodes} episodes of each
scenario. Each is of one training run, so the intervals leave out the spread between seeds.
**Bold** marks the best of a row.

{table(("Substrates", "Count", "Scenarios", "Zoo", *_PUBLISHED.values()), summary)}

## Open substrates

Their scenarios' scores guided the recipes.

{table(columns, map(_scored_row, tuned))}

## Held-out substrates

Each has the recipe of an open substrate of its family. Their scenarios were played once, by these
files.

{table(columns, map(_scored_row, held_out))}

## Substrates without bots

We could obtain none of these scenarios' bots, so these are per-capita returns in self-play, and no
part of the score.

{table(("Substrate", "Zoo", "Random", *_COST), unscored)}

## What training used

The published agents each trained for 10⁹ steps, on pixels and their own rewards, with a network for
each player. Our steps are those of all players together, and minutes are on one core.

{table(("Word", "Meaning"), used)}

{table(("Machine", "Substrates"), ((name, str(count)) for name, count in machines.most_common()))}
"""


def _summary_row(name: str, group: Sequence[Result]) -> list[str]:
    score = statistics.fmean(own["score"] for own in group)
    margin = math.hypot(*((own["ci95"][1] - own["ci95"][0]) / 2 for own in group)) / len(group)
    published = [statistics.fmean(own["published"][key] for own in group) for key in _PUBLISHED]
    scores = _scores(score, f" ± {margin:.3f}", published, digits=3)
    return [name, str(len(group)), str(sum(len(own["returns"]) for own in group)), *scores]


def _scored_row(result: Result) -> list[str]:
    interval = " ({:.2f}–{:.2f})".format(*result["ci95"])
    scores = _scores(result["score"], interval, [result["published"][k] for k in _PUBLISHED], 2)
    return [f"`{result['name']}`", str(len(result["returns"])), *scores, *_cost(result)]


def _self_play_row(result: Result) -> list[str]:
    returns = ("{:.1f} ± {:.1f}".format(*result["returns"][k]) for k in ("self_play", "random"))
    return [f"`{result['name']}`", *returns, *_cost(result)]


def _scores(ours: float, interval: str, published: Sequence[float], digits: int) -> list[str]:
    scores = [round(own, digits) for own in (ours, *published)]
    texts = [("**{}**" if x == max(scores) else "{}").format(f"{x:.{digits}f}") for x in scores]
    return [texts[0] + interval, *texts[1:]]


def _cost(result: Result) -> list[str]:
    steps, minutes = result["agent_steps"] / 1e6, result["seconds"] / 60
    return [f"{steps:.1f}M", f"{minutes:.0f}", ", ".join(result["aids"])]


def main() -> None:
    results = list(zoo_results().values())
    if unscored := [own["name"] for own in results if "score" not in own]:
        raise SystemExit(f"{unscored[0]} has no score yet. Run `python -m benchmarks.zoo score`.")
    PAGE.write_text(page(results), "utf-8")


if __name__ == "__main__":
    main()
