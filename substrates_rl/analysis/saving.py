"""Writes a Schelling diagram or a cross-play matrix to a folder."""

import json
import os
from pathlib import Path
from typing import Any, Protocol

from matplotlib.figure import Figure

from substrates_rl._util import files
from substrates_rl.analysis import figures
from substrates_rl.errors import InputError


class _Result(Protocol):
    def rows(self) -> list[dict[str, Any]]: ...

    def figure(self) -> Figure: ...

    def as_dict(self) -> dict[str, Any]: ...


def checked_folder(out: str | os.PathLike[str], name: str) -> Path:
    folder = Path(out).expanduser()
    if (folder / f"{name}.json").exists():
        raise InputError(f"{folder} already holds {name}.json; choose another --out.")
    files.make_folder(folder)
    return folder


def save_result(result: _Result, out: str | os.PathLike[str], name: str) -> Path:
    folder = checked_folder(out, name)
    figures.write_table(folder, name, result.rows())
    figures.write_plot(folder, name, result.figure(), ("png", *figures.PAPER_FORMATS))
    files.write_atomically(folder / f"{name}.json", json.dumps(result.as_dict(), indent=2).encode())
    return folder
