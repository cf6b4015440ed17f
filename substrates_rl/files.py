"""The cache folder, atomic writes and safe unpacking."""

import contextlib
import hashlib
import itertools
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import filelock
import platformdirs

from substrates_rl.errors import InputError


def cache_folder() -> Path:
    folder = os.environ.get("SUBSTRATES_RL_CACHE") or platformdirs.user_cache_dir("substrates-rl")
    return Path(folder).expanduser().absolute()


@contextlib.contextmanager
def cache_workspace(entry: Path) -> Iterator[Path]:
    """Locks a cache entry, and yields a scratch folder from which it can be renamed into place."""
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-")
    except OSError as error:
        raise InputError(
            f"cannot write to the cache at {entry.parent} ({error.strerror}); "
            "set SUBSTRATES_RL_CACHE to a folder that you can write to."
        ) from error
    with scratch, filelock.FileLock(f"{entry}.lock"):
        yield Path(scratch.name)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, whenever the process or the machine dies."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def unpack(archive: Path, folder: Path) -> None:
    """Unpacks a tar archive's plain files. Links and paths that leave `folder` are refused."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                is_plain = member.isfile() or member.isdir()
                if name.is_absolute() or ".." in name.parts or not is_plain:
                    raise InputError(
                        f"{archive} holds {member.name!r}, a link or a path outside the archive. "
                        "Use the official archive."
                    )
                if source := tar.extractfile(member):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(
            f"{archive} is not a whole tar archive; download or copy it again."
        ) from error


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
