"""File locks, on file systems with and without `flock`."""

import contextlib
import errno
import fcntl
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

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
