"""Writes a Schelling diagram or a cross-play matrix to a folder."""

import json
import os
from pathlib import Path
from typing import Any, Protocol

from matplotlib.figure import Figure

from substrates_rl._util import files
from substrates_rl.analysis import figures
from substrates_rl.evaluation.journal import locked, refuse_existing

_PLOTS = ("png", *figures.PAPER_FORMATS)


class _Result(Protocol):
    def rows(self) -> list[dict[str, Any]]: ...

    def figure(self) -> Figure: ...

    def as_dict(self) -> dict[str, Any]: ...


def outputs(name: str) -> list[str]:
    """Lists a result's files. The JSON is written last, and marks it as finished."""
    return [f"{name}.{suffix}" for suffix in ("csv", "tex", *_PLOTS, "json")]


def save_result(result: _Result, out: str | os.PathLike[str], name: str) -> Path:
    with locked(folder := Path(out).expanduser()):
        refuse_existing(folder, outputs(name))
        write_result(result, folder, name)
    return folder


def write_result(result: _Result, folder: Path, name: str) -> None:
    figures.write_table(folder, name, result.rows())
    figures.write_plot(folder, name, result.figure(), _PLOTS)
    files.write_atomically(folder / f"{name}.json", json.dumps(result.as_dict(), indent=2).encode())
