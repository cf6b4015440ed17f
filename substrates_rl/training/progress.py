"""Shows training as a bar on a terminal, and as an occasional line in a log file."""

import collections
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from substrates_rl._util.terminal import progress_bar
from substrates_rl._util.wording import counted, shown
from substrates_rl.config.schema import Config
from substrates_rl.planning.dimensions import Dimensions

_SECONDS_BETWEEN_LINES = 15


class TrainingProgress:
    def __init__(
        self, config: Config, dimensions: Dimensions, parameters: int, folder: Path
    ) -> None:
        self._config = config
        self._bar = progress_bar()
        self._task = self._bar.add_task("Training", total=1, status="")
        self._returns: collections.deque[float] = collections.deque(maxlen=8)
        self._next_line = 0.0
        self._bar.console.print(
            f"{shown(config.substrate)}: {counted(dimensions.rollout.agents, 'agent')}, "
            f"{counted(len(dimensions.rows.agent_groups), 'network')} of "
            f"{parameters:,} weights ({config.network.encoder}, "
            f"{config.network.core}), {counted(dimensions.workers, 'worker')}"
            + (", PRIVILEGED" if config.observation.privileged else "")
            + f"\nWriting to {folder}",
            soft_wrap=True,
        )

    def __call__(self, line: Mapping[str, Any]) -> None:
        if line["per_capita_return"] is not None:
            self._returns.append(line["per_capita_return"])
        recent = f"{statistics.fmean(self._returns):z.1f}" if self._returns else "-"
        status = (
            f"{line['agent_steps']:,} steps, {line['steps_per_second']:,.0f}/s, return {recent}"
        )
        done = self._config.share_done(line)
        self._bar.update(self._task, completed=min(done, 1), status=status)
        if not self._bar.console.is_terminal and line["seconds"] >= self._next_line and done < 1:
            self._next_line = line["seconds"] + _SECONDS_BETWEEN_LINES
            self._bar.console.print(f"{done:4.0%} {status}")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()
