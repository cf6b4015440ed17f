"""Runs updates: workers collect a rollout, the algorithm prepares it, and workers learn.

Every update is synchronous, and its result does not depend on the number of workers.
"""

import contextlib
import functools
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from substrates_rl.adapters.batch import tile_dictionaries
from substrates_rl.algorithms.rules import algorithm_for
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.config.schedule import Progress
from substrates_rl.errors import RunError
from substrates_rl.leagues.pool import LEAGUE, PartnerPool
from substrates_rl.leagues.spec import WEIGHTS
from substrates_rl.networks.rows import network_of
from substrates_rl.planning.resolve import ResolvedConfig
from substrates_rl.planning.starting_point import initial_weights
from substrates_rl.rollout.collector import Collected
from substrates_rl.rollout.hooks import Briefing
from substrates_rl.rollout.shared_tiles import SharedTiles
from substrates_rl.runs.checkpoint import Checkpoint
from substrates_rl.runs.population import agent_rows
from substrates_rl.runs.replay_file import load_replay, save_replay
from substrates_rl.runtime.memory import MemoryGauge
from substrates_rl.runtime.pool import Pool
from substrates_rl.training import metrics
from substrates_rl.training.worker import TrainingWorker


class Trainer:
    def __init__(self, resolved: ResolvedConfig, checkpoint: Checkpoint | None = None) -> None:
        """Resumes `checkpoint`, or starts with the origin's weights, or with fresh ones."""
        config, network, sizes = resolved.config, resolved.network, resolved.dimensions
        self.resolved, self._sizes = resolved, sizes
        self.buffer = RolloutBuffer(*sizes.rollout)
        self.parameters = SharedArrays(sizes.parameters)
        self.updates, self.agent_steps, self.seconds = 0, 0, 0.0
        self._episodes_started = [0] * config.rollout.envs
        self.algorithm = algorithm = algorithm_for(resolved.rule, resolved.learner, self.buffer)
        partners = PartnerPool(resolved.league, config.seed) if resolved.league else None
        self.partners = partners
        dictionaries = tile_dictionaries(network.adapter) if config.network.fast_path else {}
        self._shared_tiles = SharedTiles(dictionaries, self.buffer, algorithm.replay, sizes.workers)
        self._learners_arrays = [n for n in ("moments", "target_weights") if n in sizes.parameters]
        if checkpoint:
            self._restore(checkpoint)
        else:
            roles, groups = resolved.seating.agent_roles, sizes.rows.agent_groups
            weights = initial_weights(network, roles, groups, config.seed, resolved.origin).numpy()
            for name in {"weights", "target_weights"} & set(sizes.parameters):
                for group, row in zip(sizes.rows.groups, weights, strict=True):
                    self.parameters[name][group] = row
            if partners:
                partners.begin(weights)
        self._leaders = [group[0] for group in sizes.rows.groups]
        build = functools.partial(
            TrainingWorker,
            resolved.collector,
            algorithm,
            self.parameters,
            sizes.learners,
            self._episodes_started,
            self._briefing({WEIGHTS: partners.memory} if partners else {}),
        )
        shared = [self.buffer.memory, self.parameters]
        shared += [algorithm.replay.memory] if algorithm.replay else []
        shared += [partners.memory] if partners else []
        descriptors = [memory.descriptor for memory in shared]
        self._pool = Pool(sizes.workers, build, descriptors, may_fork=resolved.may_fork)
        self._episodes_started = [count + 1 for count in self._episodes_started]
        self._memory = MemoryGauge()
        self._clock: float | None = None

    def update(self) -> dict[str, Any]:
        """Collects one rollout, learns from it, and returns the line for `metrics.jsonl`."""
        start = self._clock or time.perf_counter()  # Logging and saving in between count too.
        self._delegated = 0.0
        if partners := self.partners:
            partners.publish(self.parameters["weights"][self._leaders])
        is_early = self.resolved.environments.is_early(self._progress)
        collected = self._delegate("collect", self._briefing({}))
        league_metrics = self._update_pool(partners, collected) if partners else {}
        renumbering = self._shared_tiles.merge([part.tiles for part in collected])
        update = self.algorithm.prepare(self.updates, self.agent_steps)
        update = update and update._replace(seconds=self.seconds)
        learned = self._delegate("learn", self.tiles, update, renumbering) if update else []
        statistics = {
            name: np.concatenate([part.statistics[name] for part in learned])
            for name in (learned[0].statistics if learned else ())
        }
        if broken := [name for name, values in statistics.items() if not np.isfinite(values).all()]:
            raise _not_finite(broken[0], self.updates + 1)
        episodes = sorted((e for part in collected for e in part.episodes), key=lambda e: e.env)
        for episode in episodes:
            self._episodes_started[episode.env] += 1
        self._clock = time.perf_counter()
        elapsed = self._clock - start
        self.updates += 1
        self.agent_steps += self._sizes.steps_per_update
        self.seconds += elapsed
        rewarding_heads = self.resolved.network.modules.heads.defining("reward")
        return {
            "update": self.updates,
            "agent_steps": self.agent_steps,
            "env_steps": self.agent_steps // len(self.resolved.seating.agent_seats),
            "seconds": self.seconds,
            **metrics.episode_metrics(episodes),
            **metrics.reward_metrics(collected, int(self.buffer["playing"].sum()), rewarding_heads),
            **league_metrics,
            **({"is_early": is_early} if self.resolved.config.early_options else {}),
            **self.algorithm.metrics(statistics),
            "parameters": self.resolved.network.layout.parameters,
            "tiles": sum(map(len, self.tiles.values())),
            "memory_bytes": self._memory.read(),
            "steps_per_second": self._sizes.steps_per_update / elapsed,
            **metrics.stage_metrics(
                [p.seconds for p in collected + learned], self._sizes.workers, elapsed
            ),
            "serial_seconds": elapsed - self._delegated,
        }

    @property
    def tiles(self) -> dict[str, np.ndarray]:
        """The tiles that the buffer's ids index, after an update."""
        return self._shared_tiles.tiles

    def checkpoint(self) -> Checkpoint:
        resolved = self.resolved
        if not np.isfinite(self.parameters["weights"]).all():
            raise _not_finite("a weight", self.updates)

        leaders = self._leaders
        steps = map(torch.tensor, self.parameters["steps"][leaders].T)

        def named(array: str) -> dict[str, torch.Tensor]:
            rows = torch.from_numpy(self.parameters[array][leaders])
            return {
                name: view.clone() for name, view in resolved.network.layout.views(rows).items()
            }

        learner: dict[str, Any] = {name: named(name) for name in self._learners_arrays}
        learner["steps"] = dict(zip(resolved.network.layout.shapes, steps, strict=True))
        learner |= {"league": self.partners.state()} if self.partners else {}
        return Checkpoint(
            config=resolved.config.as_dict(),
            privileged=resolved.config.observation.privileged,
            user_files=resolved.user_files,
            sources=resolved.sources,
            groups=[list(group) for group in self._sizes.rows.agent_groups],
            weights=named("weights"),
            learner=learner | self.algorithm.state(),
            updates=self.updates,
            agent_steps=self.agent_steps,
            seconds=self.seconds,
            episodes_started=list(self._episodes_started),
            agent_roles=list(resolved.seating.agent_roles),
            provenance=resolved.provenance,
            legend=resolved.network.adapter.legend,
        )

    def save_replay(self, folder: Path) -> None:
        if self.algorithm.replay and self.resolved.config.replay.save:
            save_replay(folder, self.algorithm.replay, self.tiles, self.agent_steps)

    def load_replay(self, folder: Path) -> None:
        if (replay := self.algorithm.replay) and (
            tiles := load_replay(folder, replay, self.agent_steps)
        ):
            self._shared_tiles.restore(tiles)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        match = self.resolved.environments.match
        with contextlib.closing(self._pool):
            if match.has_policy_objects and kind is None:
                self._pool.call("close")

    def _delegate(self, method: str, *args: Any) -> list[Any]:
        """Calls a method in every worker, and returns the results of those that took part."""
        start = time.perf_counter()
        results = self._pool.call(method, *args)
        self._delegated += time.perf_counter() - start
        return [result for result in results if result]

    @property
    def _progress(self) -> Progress:
        return self.resolved.config.schedule_budget.progress(self.agent_steps, self.seconds)

    def _briefing(self, news: dict[str, Any]) -> Briefing:
        news = news | ({LEAGUE: self.partners.view()} if self.partners else {})
        behaviour = self.algorithm.behaviour(self.agent_steps)
        return Briefing(self.updates, self._progress, behaviour, news)

    def _update_pool(self, partners: PartnerPool, collected: list[Collected]) -> dict[str, Any]:
        """Gives the pool a rollout's results, and returns the league's metrics."""
        line = partners.after_rollout([part.reports[LEAGUE] for part in collected], self._progress)
        line["learning_share"] = float(self.buffer["playing"].sum()) / self._sizes.steps_per_update
        if line["trains_partners"] and not partners.view().trains_partners:
            # The partners' bonuses would make the learner's rewards look small for good.
            self.algorithm.reward_scale.forget(self._sizes.steps_per_update)
        return line

    def _restore(self, checkpoint: Checkpoint) -> None:
        saved = {name: checkpoint.learner[name] for name in self._learners_arrays}
        for name, named in (saved | {"weights": checkpoint.weights}).items():
            rows = agent_rows(self.resolved.network, named, self._sizes.rows.groups)
            self.parameters[name][:] = rows.numpy()
        steps = [checkpoint.learner["steps"][name] for name in self.resolved.network.layout.shapes]
        self.parameters["steps"][:] = np.stack(steps, 1)[network_of(self._sizes.rows.groups)]
        self.algorithm.restore(checkpoint.learner)
        if self.partners:
            self.partners.restore(checkpoint.learner["league"])
        self.updates, self.agent_steps = checkpoint.updates, checkpoint.agent_steps
        self.seconds = checkpoint.seconds
        self._episodes_started = list(checkpoint.episodes_started)


def _not_finite(what: str, update: int) -> RunError:
    return RunError(
        f"{what} is not finite (NaN or infinite) in update {update}, so training stopped. Try a "
        "new run with a lower --learning-rate."
    )
