"""Turns the value of `--from`, a path or a URL, into a local path."""

import os
import re
from pathlib import Path

from substrates_rl._util.addresses import is_address, without_secrets
from substrates_rl.errors import InputError

Origin = str | os.PathLike[str] | None
# A name that says which release a file is. Any other may be a token.
_PLAIN_NAME = r"((dm|meltingpot|assets|results|bots|baselines|\d\d?)[-_.])+(feather|tar\.gz)"


def local_copy(source: str | os.PathLike[str], scratch: Path) -> Path:
    if isinstance(source, str) and is_url(source):
        from substrates_rl._util.download import download  # pooch is slow to import.

        name = re.split("[?#]", source)[0].rpartition("/")[2]
        is_plain = re.fullmatch(_PLAIN_NAME, name)
        return download(source.strip(), scratch / (name if is_plain else "download"))
    if not (path := local_path(source, "--from")).exists():
        raise InputError(f"--from names {path}, but there is no such file or folder.")
    return path


def is_url(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def local_path(value: str | os.PathLike[str], setting: str) -> Path:
    """Returns the path that `setting` names. Refuses an address, which later errors would quote."""
    text = os.fspath(value)
    if is_address(text) and not os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111
        raise InputError(
            f"{setting} names {without_secrets(text)}, which is no file or folder. For a mirror, "
            "give `substrates-rl fetch` its http:// or https:// address with --from."
        )
    return Path(text).expanduser()
