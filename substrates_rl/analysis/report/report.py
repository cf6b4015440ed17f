"""`report`: writes a self-contained HTML page, with its tables as CSV and its plots as PNG."""

import base64
import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from substrates_rl._util import files
from substrates_rl._util.outputs import OutputFolder, not_ours
from substrates_rl._util.text_files import as_csv
from substrates_rl.analysis.figures import PAPER_FORMATS, as_latex, as_number, rendered
from substrates_rl.analysis.report import plots, tables
from substrates_rl.analysis.report.evaluations import Score, find_scores
from substrates_rl.analysis.report.measures import FINAL_RETURN, measures
from substrates_rl.analysis.report.run_data import find_runs
from substrates_rl.analysis.report.variants import Variant, group_runs
from substrates_rl.config.settings import Count, Settings, setting
from substrates_rl.errors import InputError
from substrates_rl.runs.migrations.results import is_report_file

_Path = str | os.PathLike[str]
_PAGE_MARK = b'<p class="how">A variant is a set of runs'


class _Options(Settings):
    steps: Count | None = setting(None, "compare the runs as they were at this agent step")


def report(
    folders: _Path | Sequence[_Path],
    out: _Path | None = None,
    *,
    steps: int | None = None,
    figures: _Path | None = None,
) -> Path:
    """Writes a self-contained HTML page that compares runs.

    For a page `NAME.html`, the folder `NAME_files` gets the tables as CSV and the plots as PNG.

    Args:
        folders: One or more runs, sweeps, or folders that contain them.
        out: The page to write. The default is `report.html` in the first folder.
        steps: Compares the runs as they were at this agent step.
        figures: A folder for a paper: each plot as PDF and SVG, and each table as CSV and LaTeX.

    Returns:
        The page's path.

    Raises:
        InputError: If a folder is missing, no run has metrics, `out` is not an HTML file name, or
            a file of the user's would be overwritten.
    """
    given = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = [Path(folder).expanduser() for folder in given]
    steps = _Options(steps=steps).steps
    runs, notes = find_runs(paths, steps)
    page = Path(out).expanduser() if out else paths[0] / "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {page.name!r}: the name must end in .html.")
    if not out and page.exists() and not (page.is_file() and _PAGE_MARK in page.read_bytes()):
        raise not_ours(page, "--out")
    scores = find_scores(paths, runs, notes)
    sections = {
        substrate: _section(substrate, variants, scores, notes, bool(figures))
        for substrate, variants in group_runs(runs, notes).items()
    }
    extras = OutputFolder(page.with_name(f"{page.stem}_files"), "--out", is_report_file)
    outputs = [(extras, _extras(sections))]
    if figures:
        paper = OutputFolder(Path(figures).expanduser(), "--figures", is_report_file)
        outputs += [(paper, section["paper"]) for section in sections.values()]
    for folder, contents in outputs:
        folder.refuse_users_files(contents)
    for folder, contents in outputs:
        for name, data in contents.items():
            folder.write(name, data)
    title = ", ".join(path.resolve().name for path in paths[:3]) + ", ..." * (len(paths) > 3)
    html = _template().render(title=title, sections=sections, notes=notes, steps=steps, plots=plots)
    files.write_atomically(page, html.encode())
    return page


def _section(
    substrate: str, variants: list[Variant], played: list[Score], notes: list[str], for_paper: bool
) -> dict[str, Any]:
    found, runs = measures(variants, played, notes), tables.run_rows(variants)
    scores = tables.score_rows(found)
    published = {name: measure.published for name, measure in found.items()}
    finals = {row["variant"]: row["iqm"] for row in scores if row["measure"] == FINAL_RETURN}
    best = sorted(variants, key=lambda v: -finals.get(v.label, -float("inf")))[
        : plots.MOST_VARIANTS
    ]
    shown = [variant for variant in variants if any(variant is other for other in best)]
    drawings = {
        "curves": lambda: plots.learning_curves(shown),
        "agents": lambda: plots.agent_curves(shown),
        "measures": lambda: plots.measure_curves(shown),
        "events": lambda: plots.event_curves(shown),
        "partners": lambda: plots.named_curves(shown, "partners/"),
        "rewards": lambda: plots.named_curves(shown, "reward_terms/"),
        "scores": lambda: plots.scores(shown, scores, published) if scores else None,
    }
    pictures, paper = {}, {}
    for name, draw in drawings.items():  # One at a time, since figures take much memory.
        if figure := draw():
            pictures[name] = rendered(figure)
            for kind in PAPER_FORMATS if for_paper else ():
                paper[f"{_file_stem(substrate, name)}.{kind}"] = rendered(figure, kind)
    provenance = {row["variant"]: row for row in tables.provenance_rows(variants)}
    by_table = {
        "provenance": list(provenance.values()),
        "scores": scores,
        "differences": tables.difference_rows(found),
        "partners": tables.partner_rows(variants),
        "costs": tables.cost_rows(runs),
        "runs": runs,
    }
    for name, rows in by_table.items():
        if for_paper and (rows := list(map(_with_seed_columns, rows))):
            if name == "scores":  # It may be printed without the other tables.
                rows = [row | provenance[row["variant"]] for row in rows]
            paper[f"{_file_stem(substrate, name)}.csv"] = as_csv(rows)
            paper[f"{_file_stem(substrate, name)}.tex"] = as_latex(rows).encode()
    return {"variants": variants, "pictures": pictures, "tables": by_table, "paper": paper}


def _extras(sections: dict[str, dict[str, Any]]) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    joined: dict[str, list[tables.Row]] = collections.defaultdict(list)
    for substrate, section in sections.items():
        for name, picture in section["pictures"].items():
            contents[f"{_file_stem(substrate, name)}.png"] = picture
        for name, rows in section["tables"].items():
            joined[name] += [{"substrate": substrate, **_with_seed_columns(row)} for row in rows]
    if not joined["partners"]:
        del joined["partners"]
    contents |= {f"{name}.csv": as_csv(rows) for name, rows in joined.items()}
    variants = {substrate: section["variants"] for substrate, section in sections.items()}
    return contents | {"curves.csv": tables.curves_csv(variants)}


def _file_stem(substrate: str, name: str) -> str:
    return f"{substrate.replace('/', '_')}-{name}"


def _with_seed_columns(row: tables.Row) -> tables.Row:
    by_seed = {f"seed_{seed}": value for seed, value in row.get("seeds", {}).items()}
    return {key: value for key, value in row.items() if key != "seeds"} | by_seed


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["number"] = _number
    environment.filters["png"] = lambda png: (
        f"data:image/png;base64,{base64.b64encode(png).decode()}"
    )
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return as_number(value).replace("-", "−")
