"""`report`: writes a self-contained HTML page, with its tables as CSV and its plots as PNG."""

import base64
import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from substrates_rl._util import files
from substrates_rl._util.text_files import as_csv
from substrates_rl.analysis.figures import (
    PAPER_FORMATS,
    as_number,
    rendered,
    write_plot,
    write_table,
)
from substrates_rl.analysis.report import plots, tables
from substrates_rl.analysis.report.run_data import find_runs
from substrates_rl.analysis.report.variants import (
    FINAL_RETURN,
    Variant,
    group_runs,
    measures,
    published_lines,
)
from substrates_rl.config.settings import Count, Settings, setting
from substrates_rl.errors import InputError

_Path = str | os.PathLike[str]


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
        InputError: If a folder is missing, no run has metrics, or `out` is not an HTML file name.
    """
    given = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = [Path(folder).expanduser() for folder in given]
    steps = _Options(steps=steps).steps
    runs, notes = find_runs(paths, steps)
    page = Path(out).expanduser() if out else paths[0] / "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {page.name!r}: the name must end in .html.")
    extras = page.with_name(f"{page.stem}_files")
    files.make_folder(extras)
    if paper := Path(figures).expanduser() if figures else None:
        files.make_folder(paper)
    groups = group_runs(runs, notes)
    sections = {name: _section(name, own, notes, paper) for name, own in groups.items()}
    _write_extras(extras, sections)
    title = ", ".join(path.resolve().name for path in paths[:3]) + ", ..." * (len(paths) > 3)
    html = _template().render(title=title, sections=sections, notes=notes, steps=steps, plots=plots)
    files.write_atomically(page, html.encode())
    return page


def _section(
    substrate: str, variants: list[Variant], notes: list[str], paper: Path | None
) -> dict[str, Any]:
    found, runs = measures(variants, notes), tables.run_rows(variants)
    scores = tables.score_rows(found)
    finals = {row["variant"]: row["iqm"] for row in scores if row["measure"] == FINAL_RETURN}
    best = sorted(variants, key=lambda v: -finals.get(v.label, -float("inf")))[
        : plots.MOST_VARIANTS
    ]
    shown = [variant for variant in variants if any(variant is own for own in best)]
    drawings = {
        "curves": lambda: plots.learning_curves(shown),
        "agents": lambda: plots.agent_curves(shown),
        "measures": lambda: plots.measure_curves(shown),
        "events": lambda: plots.event_curves(shown),
        "partners": lambda: plots.partner_curves(shown),
        "scores": lambda: (
            plots.scores(shown, scores, published_lines(variants)) if scores else None
        ),
    }
    pictures = {}
    for name, draw in drawings.items():  # One at a time, since figures take much memory.
        if figure := draw():
            pictures[name] = rendered(figure)
            if paper:
                write_plot(paper, _file_stem(substrate, name), figure, PAPER_FORMATS)
    rows = {
        "scores": scores,
        "differences": tables.difference_rows(found),
        "partners": tables.partner_rows(variants),
        "costs": tables.cost_rows(runs),
        "runs": runs,
    }
    for name, own in rows.items():
        if paper and own:
            write_table(paper, _file_stem(substrate, name), list(map(_with_seed_columns, own)))
    return {"variants": variants, "pictures": pictures, "tables": rows}


def _write_extras(folder: Path, sections: dict[str, dict[str, Any]]) -> None:
    joined: dict[str, list[tables.Row]] = collections.defaultdict(list)
    for substrate, section in sections.items():
        for name, picture in section["pictures"].items():
            files.write_atomically(folder / f"{_file_stem(substrate, name)}.png", picture)
        for name, rows in section["tables"].items():
            joined[name] += [{"substrate": substrate, **_with_seed_columns(row)} for row in rows]
    if not joined["partners"]:
        del joined["partners"]
    for name, rows in joined.items():
        files.write_atomically(folder / f"{name}.csv", as_csv(rows))
    variants = {substrate: section["variants"] for substrate, section in sections.items()}
    files.write_atomically(folder / "curves.csv", tables.curves_csv(variants))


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
