"""File locks, on file systems with and without `flock`."""

import contextlib
import errno
import fcntl
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from substrates_rl.errors import InputError

LOCK_FILE = ".lock"
_UNSUPPORTED = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}


@contextlib.contextmanager
def lock_if_supported(path: Path, timeout: float = -1) -> Iterator[bool]:
    """Holds a lock on `path` and yields True, or yields False if the file system has no locks.

    A marker file is no substitute: a killed job would leave it behind and block its own restart.

    Raises:
        TimeoutError: If another process still holds the lock after `timeout` seconds.
    """
    if not _supports_flock(path.parent):
        yield False
        return
    with filelock.FileLock(path, timeout):
        yield True


@contextlib.contextmanager
def locked(folder: Path, writer: str = "process") -> Iterator[bool]:
    """Makes a command's folder, and keeps any other `writer` out. Yields whether it could."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A killed command's forked workers hold the lock for a moment.
            is_locked = stack.enter_context(lock_if_supported(folder / LOCK_FILE, timeout=3))
        except TimeoutError:
            raise InputError(
                f"another {writer} is writing to {folder}; choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot write to {folder}: {error.strerror}. Choose another --out."
            ) from error
        yield is_locked


def _supports_flock(folder: Path) -> bool:
    """Depending on its version and the errno, filelock raises, waits for ever or uses a marker."""
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            return False
    return True
