"""Computes the metrics in a line of `metrics.jsonl`. docs/reference/formats.md explains each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scenarios.scoring import equality
from substrates_rl.players.measures import SOCIAL
from substrates_rl.rollout.collector import Collected
from substrates_rl.rollout.environments import FinishedEpisode

STAGES = ("engine", "adapters", "acting", "learning")


def episode_metrics(episodes: Sequence[FinishedEpisode]) -> dict[str, Any]:
    """Averages metrics over finished episodes, counting only the agents that played in each."""
    played = [episode.returns[~np.isnan(episode.returns)] for episode in episodes]
    by_agent = np.array([episode.returns for episode in episodes]).T
    names = sorted({name for episode in episodes for name in episode.events})
    measured = sorted({name for episode in episodes for name in episode.measures})
    return {
        "episodes": len(episodes),
        "per_capita_return": _mean(map(np.mean, played)),
        "training_return": _mean(np.nanmean(episode.training_returns) for episode in episodes),
        "agent_returns": [_mean(returns[~np.isnan(returns)]) for returns in by_agent] or None,
        "equality": _mean(equality(returns.tolist()) for returns in played),
        **{name: _mean(episode.social[name] for episode in episodes) for name in SOCIAL},
        "measures": {name: _mean(e.measures.get(name) for e in episodes) for name in measured},
        "episode_length": _mean(episode.steps for episode in episodes),
        "events": {name: _mean(e.events.get(name, 0) for e in episodes) for name in names},
    }


def reward_metrics(
    collected: Sequence[Collected], steps: int, heads: Sequence[str]
) -> dict[str, Any]:
    """Computes what the game and each term paid for one of the `steps` that were learned from."""

    def per_step(sums: Iterable[np.ndarray]) -> float:
        return float(np.concatenate(list(sums)).sum()) / steps

    terms = {name: per_step(part.paid[name] for part in collected) for name in collected[0].paid}
    return {
        "reward_per_step": per_step(part.earned for part in collected),
        "reward_terms": terms,
        **{f"{name}_reward_per_step": terms[name] for name in heads},
    }


def _mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def stage_metrics(
    reports: Sequence[Mapping[str, float]], workers: int, elapsed: float
) -> dict[str, float]:
    """Computes the mean worker's seconds in each stage. With waiting, they sum to `elapsed`."""
    seconds = {stage: sum(part.get(stage, 0) for part in reports) / workers for stage in STAGES}
    seconds["waiting"] = max(0.0, elapsed - sum(seconds.values()))
    return {f"{stage}_seconds": value for stage, value in seconds.items()}
