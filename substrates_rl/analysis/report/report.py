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
from substrates_rl.analysis.report import plots, tables
from substrates_rl.analysis.report.run_data import find_runs
from substrates_rl.analysis.report.variants import FINAL_RETURN, Variant, group_runs, measures
from substrates_rl.config.settings import Count, Settings, setting
from substrates_rl.errors import InputError

_Path = str | os.PathLike[str]


class _Options(Settings):
    steps: Count | None = setting(None, "compare the runs as they were at this agent step")


def report(
    folders: _Path | Sequence[_Path], out: _Path | None = None, *, steps: int | None = None
) -> Path:
    """Writes a self-contained HTML page that compares runs.

    For a page `NAME.html`, the folder `NAME_files` gets the tables as CSV and the plots as PNG.

    Args:
        folders: One or more runs, sweeps, or folders that contain them.
        out: The page to write. The default is `report.html` in the first folder.
        steps: Compares the runs as they were at this agent step.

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
    sections = {name: _section(own, notes) for name, own in group_runs(runs, notes).items()}
    _write_extras(extras, sections)
    title = ", ".join(path.resolve().name for path in paths[:3]) + ", ..." * (len(paths) > 3)
    html = _template().render(title=title, sections=sections, notes=notes, steps=steps, plots=plots)
    files.write_atomically(page, html.encode())
    return page


def _section(variants: list[Variant], notes: list[str]) -> dict[str, Any]:
    found, runs = measures(variants, notes), tables.run_rows(variants)
    scores = tables.score_rows(found)
    finals = {row["variant"]: row["iqm"] for row in scores if row["measure"] == FINAL_RETURN}
    best = sorted(variants, key=lambda v: -finals.get(v.label, -float("inf")))[
        : plots.MOST_VARIANTS
    ]
    shown = [variant for variant in variants if any(variant is own for own in best)]
    pictures = {"curves": plots.learning_curves(shown), "agents": plots.agent_curves(shown)}
    return {
        "variants": variants,
        "pictures": pictures | ({"scores": plots.scores(shown, scores)} if scores else {}),
        "tables": {
            "scores": scores,
            "differences": tables.difference_rows(found),
            "costs": tables.cost_rows(runs),
            "runs": runs,
        },
    }


def _write_extras(folder: Path, sections: dict[str, dict[str, Any]]) -> None:
    joined: dict[str, list[tables.Row]] = collections.defaultdict(list)
    for substrate, section in sections.items():
        for name, picture in section["pictures"].items():
            files.write_atomically(folder / f"{substrate.replace('/', '_')}-{name}.png", picture)
        for name, rows in section["tables"].items():
            joined[name] += [{"substrate": substrate, **_with_seed_columns(row)} for row in rows]
    for name, rows in joined.items():
        files.write_atomically(folder / f"{name}.csv", as_csv(rows))
    variants = {substrate: section["variants"] for substrate, section in sections.items()}
    files.write_atomically(folder / "curves.csv", tables.curves_csv(variants))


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
    return f"{value:z,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2}f}".replace(
        "-", "−"
    )
