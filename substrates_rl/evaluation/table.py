"""Prints an evaluation as tables in a terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table

from substrates_rl._util.terminal import plain_table, wide_console
from substrates_rl._util.wording import counted, shown, with_margin
from substrates_rl.evaluation.results import Evaluation
from substrates_rl.players.bot_files import HOW_TO_GET_BOTS
from substrates_rl.runs.provenance import Provenance

_PUBLISHED = {"random": "random", "acb": "ACB", "vmpo": "V-MPO", "opre": "OPRE"}
_MEASURES = {"efficiency": 3, "equality": 2, "sustainability": 0, "peace": 2}  # With their digits.


def print_evaluation(evaluation: Evaluation) -> None:
    report = evaluation.as_dict()
    console = wide_console()
    label = "" if evaluation.official else "UNOFFICIAL "
    console.print(f"\n{label}{report['population']}, ± is the 95% interval")
    variants = report["variants"]
    for variant in variants:
        if len(variants) > 1:
            console.print(f"\nVariant {shown(variant['name'])}")
        _print_variant(console, report, variant)
    if len(report["runs"]) > 1:
        console.print("\nEach population")
        console.print(_runs_table(report["runs"]))
    _print_notes(console, report)


def _print_variant(console: Console, report: dict[str, Any], variant: dict[str, Any]) -> None:
    scenarios, substrates, runs = (
        [row for row in report[table] if row["variant"] == variant["name"]]
        for table in ("scenarios", "substrates", "runs")
    )
    if variant["provenance"]:
        steps = max(run["agent_steps"] or 0 for run in runs)
        console.print(Provenance.from_dict(variant["provenance"]).describe(steps))
    for substrate in dict.fromkeys(score["substrate"] for score in scenarios):
        scores = [score for score in scenarios if score["substrate"] == substrate]
        episodes = counted(scores[0]["episodes"], "episode")
        seeds = max(score["runs"] for score in scores)
        for_each = f" for each of {seeds} populations" * (seeds > 1)
        console.print(f"\n{shown(substrate)}, {episodes} of each scenario{for_each}")
        console.print(_returns_table(scores))
        console.print("\nOver all players")
        console.print(_measures_table(scores))
        for mean in substrates:
            if mean["name"] == substrate and mean["scenarios_scored"]:
                console.print(
                    f"\n{_mark(mean)}Normalised scores from 0 to 1, beside the published agents'"
                )
                console.print(_scores_table(scores, mean))
    if (suite := variant["suite"])["substrates"] > 1:
        console.print(f"\n{_mark(suite)}The suite, beside the published agents' means")
        console.print(_suite_table(substrates, suite))


def _returns_table(scores: list[dict[str, Any]]) -> Table:
    table = _table("focal return", "background return", "focal equality", "background equality")
    for score in scores:
        table.add_row(
            _name(score),
            with_margin(score["focal_per_capita_return"], score["ci95"], 1),
            _cell(score, "background_per_capita_return", 1),
            _cell(score, "focal_equality", 2),
            _cell(score, "background_equality", 2),
        )
    return table


def _scores_table(scores: list[dict[str, Any]], mean: dict[str, Any]) -> Table:
    table = _table("score", *_PUBLISHED.values())
    for score in scores:
        if score["score"] is not None:
            others = (score["published"].get(agent, {}).get("score") for agent in _PUBLISHED)
            table.add_row(score["name"], _cell(score, "score", 2), *map(_plain, others))
    table.add_section()
    part = f"mean of {mean['scenarios_scored']} of {mean['scenarios_total']}"
    others = (mean["published"].get(agent) for agent in _PUBLISHED)
    name = f"{part} (partial)" if mean["partial"] else part
    table.add_row(name, _cell(mean, "score", 2), *map(_plain, others))
    return table


def _measures_table(scores: list[dict[str, Any]]) -> Table:
    names = sorted({name for score in scores for name in score["measures"]})
    table = _table(*_MEASURES, *names)
    for score in scores:
        measured = [score["measures"].get(name, {"mean": None, "ci95": []}) for name in names]
        table.add_row(
            _name(score),
            *(_cell(score, key, digits) for key, digits in _MEASURES.items()),
            *(with_margin(value["mean"], value["ci95"], 2) for value in measured),
        )
    return table


def _runs_table(runs: list[dict[str, Any]]) -> Table:
    table = plain_table("population", "agent steps", "inherited", "scenarios", "score")
    for run in runs:
        steps = run["agent_steps"], (run["provenance"] or {}).get("inherited_steps")
        counts = ("-" if count is None else f"{count:,}" for count in steps)
        table.add_row(run["population"], *counts, str(len(run["scenarios"])), _plain(run["score"]))
    return table


def _suite_table(substrates: list[dict[str, Any]], suite: dict[str, Any]) -> Table:
    table = plain_table("substrate", "scenarios", "score", *_PUBLISHED.values())
    for mean in substrates:
        if count := mean["scenarios_scored"]:
            others = (_plain(mean["published"].get(agent)) for agent in _PUBLISHED)
            table.add_row(mean["name"], str(count), _cell(mean, "score", 2), *others)
    table.add_section()
    table.add_row(
        f"mean of {counted(suite['substrates'], 'substrate')}",
        f"{suite['scenarios']} of {suite['scenarios_published']}",
        with_margin(suite["score"], suite["ci95"], 3),
        *(with_margin(suite["published"].get(agent), [], 3) for agent in _PUBLISHED),
    )
    return table


def _name(score: dict[str, Any]) -> str:
    changes = [f"{name}={value}" for name, value in score["substrate_options"].items()]
    changes += ["another map"] * bool(score["map"])
    return f"{score['name']} ({', '.join(changes)})" if changes else score["name"]


def _mark(score: dict[str, Any]) -> str:
    return "" if score["official"] else "UNOFFICIAL "


def _print_notes(console: Console, report: dict[str, Any]) -> None:
    by_reason: dict[str, list[str]] = {}
    for skipped in report["skipped"]:
        reason = skipped["reason"]
        reason = (
            f"official bots are missing. {HOW_TO_GET_BOTS}" if HOW_TO_GET_BOTS in reason else reason
        )
        by_reason.setdefault(reason, []).append(skipped["name"])
    console.print()
    for caveat in report["caveats"]:
        console.print(f"These results are {caveat}.")
    for reason, names in by_reason.items():
        which = names[0] if len(names) == 1 else counted(len(names), "scenario")
        console.print(f"Not run: {which}: {shown(reason)}")
    if report["substrates"] and not report["baselines"]:
        console.print("For normalised scores, run `substrates-rl fetch baselines`.")
    used = [report["content"]["name"]] if report["content"] else []
    used += [f"bots in {report['bots']['folder']}"] if report["bots"] else []
    used += [f"baselines {report['baselines']['file']}"] if report["baselines"] else []
    if used:
        console.print(f"Used: {'; '.join(used)}.")


def _table(*columns: str) -> Table:
    return plain_table("scenario", *(column.replace(" ", "\n") for column in columns))


def _cell(score: dict[str, Any], key: str, digits: int) -> str:
    return with_margin(score[key], score[f"{key}_ci95"], digits)


def _plain(value: float | None) -> str:
    return with_margin(value, [], 2)
