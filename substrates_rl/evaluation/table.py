"""Prints an evaluation as tables in a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from substrates_rl._util.wording import counted, shown
from substrates_rl.evaluation.results import Evaluation
from substrates_rl.players.bot_files import HOW_TO_GET_BOTS

_PUBLISHED = {"random": "random", "acb": "ACB", "vmpo": "V-MPO", "opre": "OPRE"}


def print_evaluation(evaluation: Evaluation) -> None:
    report = evaluation.as_dict()
    # Wide, so that a narrow terminal wraps the lines; rich would cut the numbers short.
    console = Console(markup=False, highlight=False, emoji=False, width=10_000)
    label = "" if evaluation.official else "UNOFFICIAL "
    console.print(f"\n{label}{report['population']}, ± is the 95% interval")
    for substrate in dict.fromkeys(score["substrate"] for score in report["scenarios"]):
        scores = [score for score in report["scenarios"] if score["substrate"] == substrate]
        console.print(
            f"\n{shown(substrate)}, {counted(scores[0]['episodes'], 'episode')} of each scenario"
        )
        console.print(_returns_table(scores))
        for mean in report["substrates"]:
            if mean["name"] == substrate and mean["scenarios_scored"]:
                console.print(f"\n{label}Normalised scores, beside the published agents'")
                console.print(_scores_table(scores, mean))
    _print_notes(console, report)


def _returns_table(scores: list[dict[str, Any]]) -> Table:
    table = _table("focal return", "background return", "focal equality", "background equality")
    for score in scores:
        table.add_row(
            score["name"],
            _with_margin(score["focal_per_capita_return"], score["ci95"], 1),
            _cell(score, "background_per_capita_return", 1),
            _cell(score, "focal_equality", 2),
            _cell(score, "background_equality", 2),
        )
    return table


def _scores_table(scores: list[dict[str, Any]], mean: dict[str, Any]) -> Table:
    table = _table("score", *_PUBLISHED.values())
    for score in scores:
        if published := score["published"]:
            others = (published.get(agent, {}).get("normalized_score") for agent in _PUBLISHED)
            table.add_row(score["name"], _cell(score, "normalized_score", 2), *map(_plain, others))
    table.add_section()
    part = f"mean of {mean['scenarios_scored']} of {mean['scenarios_total']}"
    others = (mean["published"].get(agent) for agent in _PUBLISHED)
    name = f"{part} (partial)" if mean["partial"] else part
    table.add_row(name, _cell(mean, "normalized_score", 2), *map(_plain, others))
    return table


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
    table = Table("scenario", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column.replace(" ", "\n"), justify="right")
    return table


def _cell(score: dict[str, Any], key: str, digits: int) -> str:
    return _with_margin(score[key], score[f"{key}_ci95"], digits)


def _with_margin(mean: float | None, interval: list[float | None], digits: int) -> str:
    if mean is None:
        return "-"
    margin = "" if interval[1] is None else f" ± {interval[1] - mean:z.{digits}f}"
    return f"{mean:z.{digits}f}{margin}"


def _plain(value: float | None) -> str:
    return "-" if value is None else f"{value:z.2f}"
