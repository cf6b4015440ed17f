"""Where a command's results go: its folder, and standard output."""

import argparse
import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def printing_aside() -> Iterator[None]:
    """Sends what users' code, its libraries and its child processes print to standard error."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)  # What C and Lua have buffered.
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def result_folder(arguments: argparse.Namespace, parent: Path) -> Iterator[Path]:
    """Yields --out, the newest folder to resume, or a new one that is removed if it stays empty."""
    from substrates_rl._util import files
    from substrates_rl._util.locks import LOCK_FILE
    from substrates_rl.evaluation.journal import JOURNAL_FILE

    if arguments.out:
        yield Path(arguments.out)
        return
    journals = list(parent.glob(f"*/{JOURNAL_FILE}")) if arguments.resume else []
    if journals:
        yield max(journals, key=lambda path: path.stat().st_mtime).parent
        return
    missing = [path for path in (parent, parent.parent) if not path.exists()]
    folder = files.new_folder(parent)
    try:
        yield folder
    finally:
        (folder / LOCK_FILE).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for path in (folder, *missing):
                path.rmdir()
