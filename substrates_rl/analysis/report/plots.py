"""Draws a report's plots."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from substrates_rl.analysis.figures import STYLE, add_caption
from substrates_rl.analysis.report.run_data import SOCIAL, RunData
from substrates_rl.analysis.report.tables import Row
from substrates_rl.analysis.report.variants import Variant
from substrates_rl.analysis.statistics import band

MOST_VARIANTS = 10  # The number of distinct colours.
MOST_SEEDS = 4
_POINTS = 100
_MOST_EVENTS = 12
_CURVES_CAPTION = "Thin lines are seeds, thick ones their mean, and bands its 95% Student interval."
_PUBLISHED: dict[str, tuple[str, Any]] = {  # Each agent's name and line style.
    "random": ("random", ":"),
    "acb": ("ACB", "-"),
    "vmpo": ("V-MPO", "--"),
    "opre": ("OPRE", "-."),
}
Curve = tuple[np.ndarray, np.ndarray]


@matplotlib.rc_context(STYLE)
def learning_curves(variants: Sequence[Variant]) -> Figure:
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
    _add_legend(figure, variants)
    return figure


@matplotlib.rc_context(STYLE)
def agent_curves(variants: Sequence[Variant]) -> Figure:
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
    return figure


@matplotlib.rc_context(STYLE)
def scores(
    variants: Sequence[Variant], rows: Sequence[Row], published: Mapping[str, Mapping[str, float]]
) -> Figure:
    places = {variant.label: index for index, variant in enumerate(variants)}
    names = list(dict.fromkeys(row["measure"] for row in rows))
    columns = min(3, len(names))
    lines = -(-len(names) // columns)
    figure = Figure((10, 0.6 + lines * (0.9 + 0.35 * len(variants))), layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for row in (row for row in rows if row["variant"] in places):
        axes, y = panels[names.index(row["measure"])], places[row["variant"]]
        if row["low"] is not None:
            axes.barh(y, row["high"] - row["low"], 0.5, row["low"], color=f"C{y}", alpha=0.3)
        axes.plot(list(row["seeds"].values()), [y] * len(row["seeds"]), "o", color=f"C{y}", ms=4)
        axes.plot([row["iqm"]] * 2, [y - 0.3, y + 0.3], color="black")
        axes.set_title(_wrapped(row["measure"], 44), fontsize=9)
        axes.use_sticky_edges = False
    drawn = {}
    for axes, name in zip(panels, names, strict=False):
        for agent, (label, style) in _PUBLISHED.items():
            if (value := published.get(name, {}).get(agent)) is not None:
                drawn[label] = axes.axvline(value, color="grey", linestyle=style, linewidth=1)
    if drawn:
        labels = [f"published {label}" for label in drawn]
        figure.legend(drawn.values(), labels, loc="outside lower center", ncols=4, frameon=False)
    add_caption(
        figure,
        "Dots are seeds, and black lines their interquartile mean. Bars are its 95% Student "
        "interval over seeds and episodes.",
    )
    panels[0].set_yticks(range(len(places)), [_wrapped(label, 40) for label in places])
    panels[0].set_ylim(len(places) - 0.5, -0.5)
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    return figure


@matplotlib.rc_context(STYLE)
def _panels(variants: Sequence[Variant], curves: Mapping[str, list[list[Curve]]]) -> Figure:
    """Draws a panel for each title, from curves [variant][seed]."""
    columns = min(len(curves), 4 if len(curves) != 6 else 3)
    lines = -(-len(curves) // columns)
    figure = Figure((max(6, 2.5 * columns), 1 + 2.3 * lines), layout="constrained")
    panels = figure.subplots(lines, columns, squeeze=False).ravel()
    for axes, (title, by_variant) in zip(panels, curves.items(), strict=False):
        for index, seeds in enumerate(by_variant):
            _draw_seeds(axes, seeds, f"C{index}")
        axes.set_title(_wrapped(title, 30), fontsize=9)
        axes.set_xlabel("agent steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes in panels[len(curves) :]:
        axes.set_axis_off()
    _add_legend(figure, variants)
    return figure


def measure_curves(variants: Sequence[Variant]) -> Figure | None:
    curves = {
        name: [[run.curve("agent_steps", name) for run in variant.runs] for variant in variants]
        for name in SOCIAL
    }
    curves |= _nested(variants, "measures/")
    known = {
        k: by_variant
        for k, by_variant in curves.items()
        if any(len(x) for runs in by_variant for x, _ in runs)
    }
    return _panels(variants, known) if known else None


def event_curves(variants: Sequence[Variant]) -> Figure | None:
    """Draws the most frequent events' counts in an episode."""
    curves = _nested(variants, "events/")
    peaks = {
        name: max(y.max() for runs in by_variant for _, y in runs)
        for name, by_variant in curves.items()
    }
    shown = sorted(sorted(curves, key=lambda name: -peaks[name])[:_MOST_EVENTS])
    return _panels(variants, {name: curves[name] for name in shown}) if shown else None


def named_curves(variants: Sequence[Variant], prefix: str) -> Figure | None:
    """Draws a panel for each reward term, or for each kind of a league's partners."""
    curves = _nested(variants, prefix)
    return _panels(variants, curves) if curves else None


def _nested(variants: Sequence[Variant], prefix: str) -> dict[str, list[list[Curve]]]:
    def of(run: RunData, key: str) -> list[Curve]:
        if key in run.nested_curves:
            return [curve for curve in [run.nested_curves[key]] if len(curve[0])]
        steps = run.curve("agent_steps")[0]
        never_fired = prefix == "events/" and run.config.count_events and len(steps)
        return [(steps, np.zeros(len(steps)))] if never_fired else []

    keys = {key for variant in variants for run in variant.runs for key in run.nested_curves}
    return {
        key.removeprefix(prefix): [
            [c for run in variant.runs for c in of(run, key)] for variant in variants
        ]
        for key in sorted(keys)
        if key.startswith(prefix)
    }


def _add_legend(figure: Figure, variants: Sequence[Variant]) -> None:
    handles = [Line2D([], [], color=f"C{index}", linewidth=2) for index in range(len(variants))]
    labels = [_wrapped(variant.label, 40) for variant in variants]
    figure.legend(
        handles, labels, loc="outside lower center", ncols=min(4, len(labels)), frameon=False
    )
    add_caption(figure, _CURVES_CAPTION)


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
        if ends := band(values):
            limits = axes.dataLim.frozen()  # The band of a few seeds would flatten the curves.
            axes.fill_between(grid, *ends, color=colour, alpha=0.15, linewidth=0)
            axes.dataLim.set(limits)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3)
