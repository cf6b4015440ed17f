"""Draws a run's learning curve."""

from pathlib import Path

import numpy as np

from substrates_rl.analysis.smoothing import trailing_mean
from substrates_rl.plugins.references import substrate_label
from substrates_rl.runs.folder import Run

CURVE_FILE = "learning_curve.png"


def draw_learning_curve(run: Run) -> Path:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    lines = [line for line in run.metrics if line["episodes"]]
    figure = Figure(figsize=(7.5, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    title = f"{substrate_label(run.config.substrate)}, seed {run.config.seed}"
    axes.set(xlabel="agent steps", ylabel="episode return")
    axes.set_title(f"{title} (privileged)" if run.privileged else title)
    if lines:
        steps = np.array([line["agent_steps"] for line in lines])
        returns = np.array([line["agent_returns"] for line in lines], float)  # [update, agent]
        per_capita = np.array([[line["per_capita_return"]] for line in lines])
        episodes = np.array([line["episodes"] for line in lines])
        window = max(1, episodes.sum() // 10)
        agents, whole = (trailing_mean(x, episodes, window) for x in (returns, per_capita))
        axes.plot(steps, agents, color="0.78", linewidth=0.7)[0].set_label("each agent, smoothed")
        axes.plot(steps, per_capita, ".", color="C0", alpha=0.35, label="per capita")
        axes.plot(steps, whole, color="C0", linewidth=2, label="per capita, smoothed")
        axes.legend(frameon=False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.text(0.5, 0.5, "No episode has ended yet.", ha="center", transform=axes.transAxes)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(run.path / CURVE_FILE)
    return run.path / CURVE_FILE
