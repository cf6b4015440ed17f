"""Draws a run's learning curve."""

import io
from pathlib import Path

from substrates_rl._util import files
from substrates_rl.analysis.smoothing import thinned, trailing_mean
from substrates_rl.plugins.references import substrate_label
from substrates_rl.runs.folder import CURVE_FILE, Run
from substrates_rl.runs.metrics_table import read_table


def draw_learning_curve(run: Run) -> Path:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    table = read_table(run.path).with_episodes()
    figure = Figure(figsize=(7.5, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    title = f"{substrate_label(run.config.substrate)}, seed {run.config.seed}"
    axes.set(xlabel="agent steps", ylabel="episode return")
    axes.set_title(f"{title} (privileged)" if run.privileged else title)
    if len(table):
        episodes, shown = table["episodes"], thinned(len(table))
        steps, per_capita = table["agent_steps"][shown], table["per_capita_return"][shown]
        agents, whole = (
            trailing_mean(table[name], episodes, max(1, episodes.sum() // 10), shown)
            for name in ("agent_returns", "per_capita_return")
        )
        axes.plot(steps, agents, color="0.78", linewidth=0.7)[0].set_label("each agent, smoothed")
        axes.plot(steps, per_capita, ".", color="C0", alpha=0.35, label="per capita")
        axes.plot(steps, whole, color="C0", linewidth=2, label="per capita, smoothed")
        axes.legend(frameon=False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.text(0.5, 0.5, "No episode has ended yet.", ha="center", transform=axes.transAxes)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(contents := io.BytesIO(), format="png")
    files.write_atomically(run.path / CURVE_FILE, contents.getvalue())
    return run.path / CURVE_FILE
