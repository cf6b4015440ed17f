"""Draws a report's plots as PNG bytes."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from substrates_rl.analysis.report.tables import Row
from substrates_rl.analysis.report.variants import Variant
from substrates_rl.analysis.statistics import bootstrap_interval

MOST_VARIANTS = 10  # The number of distinct colours.
MOST_SEEDS = 4
_POINTS = 100
_STYLE: Any = {
    "text.parse_math": False,  # Labels are the user's text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


@matplotlib.rc_context(_STYLE)
def learning_curves(variants: Sequence[Variant]) -> bytes:
    figure = Figure((10, 4), layout="constrained")
    for axes, against in zip(
        figure.subplots(1, 2, sharey=True), ("agent_steps", "seconds"), strict=True
    ):
        for index, variant in enumerate(variants):
            _draw_seeds(axes, [run.curve(against) for run in variant.runs], f"C{index}")
        axes.set_xlabel(against.replace("_", " "))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if not axes.lines:
            axes.text(0.5, 0.5, "No episode has ended yet.", ha="center", transform=axes.transAxes)
    figure.axes[0].set_ylabel("per-capita training return")
    handles = [Line2D([], [], color=f"C{index}", linewidth=2) for index in range(len(variants))]
    labels = [_wrapped(variant.label, 40) for variant in variants]
    figure.legend(
        handles, labels, loc="outside lower center", ncols=min(4, len(labels)), frameon=False
    )
    return _as_png(figure)


@matplotlib.rc_context(_STYLE)
def agent_curves(variants: Sequence[Variant]) -> bytes:
    columns = min(MOST_SEEDS, max(len(variant.runs) for variant in variants))
    figure = Figure((max(5, 2.5 * columns), 0.4 + 1.9 * len(variants)), layout="constrained")
    grid = figure.subplots(len(variants), columns, sharex=True, sharey=True, squeeze=False)
    for row, variant in zip(grid, variants, strict=True):
        for axes, run in zip(row, variant.runs, strict=False):
            axes.plot(*run.curve("agent_steps", "agent_returns"), linewidth=0.9)
            axes.set_title(_wrapped(f"{variant.label}, seed {run.config.seed}", 36), fontsize=8)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for axes in row[len(variant.runs) :]:
            axes.set_axis_off()
    figure.supxlabel("agent steps", fontsize=9)
    figure.supylabel("each agent's return", fontsize=9)
    return _as_png(figure)


@matplotlib.rc_context(_STYLE)
def scores(variants: Sequence[Variant], rows: Sequence[Row]) -> bytes:
    places = {variant.label: index for index, variant in enumerate(variants)}
    names = list(dict.fromkeys(row["measure"] for row in rows))
    columns = min(3, len(names))
    lines = -(-len(names) // columns)
    figure = Figure((10, lines * (0.9 + 0.35 * len(variants))), layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for row in (row for row in rows if row["variant"] in places):
        axes, y = panels[names.index(row["measure"])], places[row["variant"]]
        if row["low"] is not None:
            axes.barh(y, row["high"] - row["low"], 0.5, row["low"], color=f"C{y}", alpha=0.3)
        axes.plot(list(row["seeds"].values()), [y] * len(row["seeds"]), "o", color=f"C{y}", ms=4)
        axes.plot([row["iqm"]] * 2, [y - 0.3, y + 0.3], color="black")
        axes.set_title(_wrapped(row["measure"], 44), fontsize=9)
        axes.use_sticky_edges = False
    panels[0].set_yticks(range(len(places)), [_wrapped(label, 40) for label in places])
    panels[0].set_ylim(len(places) - 0.5, -0.5)
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    return _as_png(figure)


def _draw_seeds(axes: Any, curves: list[tuple[np.ndarray, np.ndarray]], colour: str) -> None:
    """Draws a thin line for each seed, and their mean and its interval where all have data."""
    if not (curves := [curve for curve in curves if len(curve[0])]):
        return
    for x, y in curves:
        axes.plot(x, y, color=colour, linewidth=0.6, alpha=0.6, marker="." if len(x) < 8 else "")
    start, stop = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    if start < stop:
        grid = np.linspace(start, stop, _POINTS)
        values = np.array([np.interp(grid, *curve) for curve in curves])
        axes.plot(grid, values.mean(0), color=colour, linewidth=2)
        if band := bootstrap_interval(values):
            axes.fill_between(grid, *band, color=colour, alpha=0.15, linewidth=0)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3)


def _as_png(figure: Figure) -> bytes:
    contents = io.BytesIO()
    figure.savefig(contents, format="png", dpi=130)
    return contents.getvalue()
