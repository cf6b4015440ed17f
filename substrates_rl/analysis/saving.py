"""What a Schelling diagram and a cross-play matrix share: their files."""

import abc
import json
import os
from pathlib import Path
from typing import Any, ClassVar

from matplotlib.figure import Figure

from substrates_rl._util import files
from substrates_rl._util.locks import locked
from substrates_rl._util.text_files import as_csv
from substrates_rl.analysis import figures
from substrates_rl.evaluation.journal import refuse_existing

_PLOTS = ("png", *figures.PAPER_FORMATS)


class MixtureResult(abc.ABC):
    command: ClassVar[str]  # Its files are named after it.
    populations: list[str]
    game: dict[str, Any]

    @abc.abstractmethod
    def rows(self) -> list[dict[str, Any]]: ...

    @abc.abstractmethod
    def figure(self) -> Figure: ...

    @abc.abstractmethod
    def as_dict(self) -> dict[str, Any]: ...

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the result as JSON, its table as CSV and LaTeX, and its plot as PNG, PDF and SVG.

        Args:
            folder: Where to write them. It is created if needed.

        Returns:
            The folder.

        Raises:
            InputError: If the folder already holds such a result, or cannot be created.
        """
        with locked(path := Path(folder).expanduser()):
            refuse_existing(path, outputs(self.command))
            write_result(self, path)
        return path


def outputs(command: str) -> list[str]:
    """Lists a result's files. The JSON is written last, and marks it as finished."""
    return [f"{command}.{suffix}" for suffix in ("csv", "tex", *_PLOTS, "json")]


def write_result(result: MixtureResult, folder: Path) -> None:
    rows, figure = result.rows(), result.figure()
    contents = [as_csv(rows), figures.as_latex(rows).encode()]
    contents += [figures.rendered(figure, kind) for kind in _PLOTS]
    contents.append(json.dumps(result.as_dict(), indent=2).encode())
    for name, data in zip(outputs(result.command), contents, strict=True):
        files.write_atomically(folder / name, data)
