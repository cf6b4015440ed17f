"""Turns the value of `--from`, a path or a URL, into a local path."""

import os
from pathlib import Path

from substrates_rl.errors import InputError

Origin = str | os.PathLike[str] | None


def local_copy(source: str | os.PathLike[str], scratch: Path) -> Path:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        from substrates_rl._util.download import download  # pooch is slow to import.

        return download(source, scratch / (Path(source.partition("?")[0]).name or "download"))
    if not (path := Path(source).expanduser()).exists():
        raise InputError(f"--from names {path}, but there is no such file or folder.")
    return path
