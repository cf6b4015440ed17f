"""The text that names stored agents: a path, `run:PATH`, `RUN@STEP` or `zoo:SUBSTRATE`."""

import dataclasses
import os
from pathlib import Path

from substrates_rl._util import files
from substrates_rl.zoo import ZOO, ZOO_PREFIX

RUN_PREFIX = "run:"


@dataclasses.dataclass(frozen=True)
class RunReference:
    """A parsed name of stored agents. It is accepted wherever a path is."""

    text: str  # As it was given, but without `run:`.
    path: Path  # The run, the folder of runs or the checkpoint file, without the step.
    has_prefix: bool = False  # In a background, `run:` tells a run from a bot.
    step: str | None = None  # What follows the @: a number, "best" or "all".
    zoo_agent: str | None = None  # The substrate of `zoo:SUBSTRATE`.

    @staticmethod
    def parse(name: str | os.PathLike[str]) -> "RunReference":
        """Splits a name. A file or folder that has just that name is taken as it is."""
        if isinstance(name, RunReference):
            return name
        text = os.fspath(name)
        if has_prefix := isinstance(name, str) and text.startswith(RUN_PREFIX):
            text = text.removeprefix(RUN_PREFIX).strip()
        path, plain = Path(text).expanduser(), text.strip().lower()
        if files.shipped(path).exists():
            return RunReference(text, path, has_prefix)
        if plain.startswith(ZOO_PREFIX):
            substrate = plain.removeprefix(ZOO_PREFIX).strip()
            return RunReference(text, path, has_prefix, zoo_agent=substrate)
        run, at, step = path.name.rpartition("@")
        if at:
            return RunReference(text, path.parent / run, has_prefix, step.lower())
        return RunReference(text, path, has_prefix)

    @property
    def is_zoo_agent(self) -> bool:
        return self.zoo_agent is not None

    @property
    def is_whole_zoo(self) -> bool:
        return self.text.strip().lower() == ZOO

    def at(self, step: int) -> "RunReference":
        """Names another step of the same run."""
        run = self.text.rpartition("@")[0] if self.step else self.text
        return dataclasses.replace(self, text=f"{run}@{step}", step=str(step))

    def beside(self, folder: Path) -> "RunReference":
        """Names the run of this name in `folder` if there is one, and else this one."""
        moved = RunReference.parse(folder / self)
        found = moved if moved.path.exists() else RunReference.parse(Path(self))
        return dataclasses.replace(found, has_prefix=self.has_prefix)

    def __str__(self) -> str:
        return RUN_PREFIX * self.has_prefix + self.text

    def __fspath__(self) -> str:
        return str(Path(self.text).expanduser())
