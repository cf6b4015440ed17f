"""The cache folder, atomic writes, and the copies of files that a cluster task carries."""

import contextlib
import hashlib
import itertools
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from substrates_rl._util.locks import lock_if_supported
from substrates_rl.errors import InputError

MIRROR_VARIABLE = "SUBSTRATES_RL_SHIPPED_FILES"


def cache_folder() -> Path:
    try:
        named = os.environ.get("SUBSTRATES_RL_CACHE")
        return Path(named or platformdirs.user_cache_dir("substrates-rl")).expanduser().absolute()
    except RuntimeError:  # A container's user may have neither HOME nor an entry in /etc/passwd.
        raise InputError(
            "there is no home folder for the cache; set SUBSTRATES_RL_CACHE to the full path of a "
            "folder that you can write to."
        ) from None


@contextlib.contextmanager
def cache_workspace(entry: Path) -> Iterator[Path]:
    """Locks a cache entry, and yields a scratch folder from which it can be renamed into place.

    Where the file system has no locks, several processes may be in this block at once.
    """
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-")
    except OSError as error:
        raise InputError(
            f"cannot write to the cache at {entry.parent} ({error.strerror}); "
            "set SUBSTRATES_RL_CACHE to a folder that you can write to."
        ) from error
    with scratch, lock_if_supported(Path(f"{entry}.lock")):
        yield Path(scratch.name)


def shipped(path: Path) -> Path:
    """On a cluster's worker, the copy of a user's file that came with the task; else `path`."""
    if root := os.environ.get(MIRROR_VARIABLE):
        copy = mirrored(path, Path(root))
        return copy if copy.exists() else path
    return path


def mirrored(path: Path, root: Path) -> Path:
    """Returns where `path` is copied under `root`, independent of the working folder."""
    parts = [".parent" if part == ".." else part for part in path.parts[path.is_absolute() :]]
    return root.joinpath("absolute" if path.is_absolute() else "relative", *parts)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from error


def nameless_file() -> int:
    """Returns the descriptor of an in-memory file, which is freed when its last user closes it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("substrates-rl")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_lines(path: Path) -> list[Any]:
    """Reads a file that is only appended to. Lines that a crash cut short are skipped."""
    lines = []
    for text in path.read_bytes().split(b"\n")[:-1] if path.exists() else []:
        with contextlib.suppress(ValueError):
            lines.append(json.loads(text))
    return lines


def write_atomically(path: Path, data: bytes) -> None:
    """Writes a file so that readers see the old contents or the new, even after a crash."""
    with replacing(path) as file:
        file.write(data)


def remove_partial_files(folder: Path) -> None:
    """Deletes what a killed `write_atomically` left. No other process may be writing there."""
    for partial in (*folder.glob(".*.partial"), *folder.glob("*/.*.partial")):
        partial.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Gives a failed write the file's name, which the system's error lacks."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def new_folder(parent: Path, stem: str = "") -> Path:
    """Makes a folder named after the time, that no other process has been given."""
    name = f"{stem}{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = parent / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if folder.exists():
                continue
            raise
        return folder
    raise AssertionError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` only once it is written whole."""
    # Not the pid, which processes on other hosts or in other containers may share.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(8)}.partial")
    try:
        with writing(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Appender:
    """Writes whole records or nothing, so that a full disk leaves a file that can be read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)

    def write(self, data: bytes) -> None:
        size = self._file.tell()
        with writing(self._path):
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:
                with contextlib.suppress(OSError):
                    self._file.truncate(size)
                raise

    def sync(self) -> None:
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
