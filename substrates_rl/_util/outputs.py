"""Writes a command's files into a folder that may also hold the user's, and replaces only ours."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from substrates_rl._util import files
from substrates_rl.errors import InputError

_LEDGER = ".substrates-rl-outputs"  # The hash of each file that was written, one to a line.


class OutputFolder:
    """`is_old_output` recognises the files of releases that kept no ledger."""

    def __init__(self, folder: Path, flag: str, is_old_output: Callable[[Path], bool]) -> None:
        self._folder, self._flag, self._ledger = folder, flag, folder / _LEDGER
        if self._ledger.exists():
            self._hashes, self._adopted = set(self._ledger.read_text().split()), set[str]()
        else:
            old = [path for path in folder.glob("*") if path.is_file() and is_old_output(path)]
            self._hashes, self._adopted = set(), set(map(files.sha256, old))

    def refuse_users_files(self, names: Iterable[str]) -> None:
        ours = self._hashes | self._adopted
        for path in (self._folder / name for name in names):
            if path.exists() and not (path.is_file() and files.sha256(path) in ours):
                raise not_ours(path, self._flag)

    def write(self, name: str, data: bytes) -> None:
        files.make_folder(self._folder)
        if new := {hashlib.sha256(data).hexdigest(), *self._adopted} - self._hashes:
            # Appended, and before the file, so that no crash or second command loses an entry.
            with files.writing(self._ledger), self._ledger.open("a") as ledger:
                ledger.write("".join(f"{digest}\n" for digest in new))
            self._hashes |= new
        files.write_atomically(self._folder / name, data)


def not_ours(path: Path, flag: str) -> InputError:
    return InputError(
        f"{path} is in the way: this command did not write it, or it has been edited since. "
        f"Move it, or choose another {flag}."
    )
