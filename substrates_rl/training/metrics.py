"""The figures in a line of `metrics.jsonl`. docs/runs.md explains each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.rollout.environments import FinishedEpisode

STAGES = ("engine", "adapters", "acting", "learning")


def episode_metrics(episodes: Sequence[FinishedEpisode]) -> dict[str, Any]:
    by_agent = np.mean([episode.returns for episode in episodes], 0) if episodes else None
    return {
        "episodes": len(episodes),
        "per_capita_return": None if by_agent is None else float(by_agent.mean()),
        "agent_returns": None if by_agent is None else by_agent.tolist(),
        "episode_length": float(np.mean([e.steps for e in episodes])) if episodes else None,
    }


def learning_metrics(statistics: Mapping[str, np.ndarray], buffer: RolloutBuffer) -> dict[str, Any]:
    target = buffer["target"]
    spread, unexplained = float(target.var()), float((target - buffer["value"]).var())
    return {
        "reward_per_step": float(buffer["reward"].mean()),
        **{name: float(values.mean()) for name, values in statistics.items()},
        "explained_variance": 1 - unexplained / spread if spread else None,
    }


def stage_metrics(
    reports: Sequence[Mapping[str, float]], workers: int, elapsed: float
) -> dict[str, float]:
    """Seconds in each stage, for the average worker. They add up to `elapsed`."""
    seconds = {stage: sum(part.get(stage, 0) for part in reports) / workers for stage in STAGES}
    seconds["waiting"] = max(0.0, elapsed - sum(seconds.values()))
    return {f"{stage}_seconds": value for stage, value in seconds.items()}
