"""Unpacks archives safely."""

import io
import tarfile
import zlib
from pathlib import Path

from substrates_rl.errors import InputError


def unpack(archive: Path | bytes, folder: Path) -> None:
    """Unpacks a tar archive into `folder`.

    Raises:
        InputError: If the archive is damaged, or holds a path or a link that leads outside it.
    """
    name = archive if isinstance(archive, Path) else "the archive"
    try:
        with (
            archive.open("rb") if isinstance(archive, Path) else io.BytesIO(archive) as file,
            tarfile.open(fileobj=file) as tar,
        ):
            tar.extractall(folder, filter="data")
    except tarfile.FilterError as error:
        raise InputError(
            f"{name} is unsafe to unpack: {error}. Use the official archive."
        ) from error
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(
            f"{name} is not a whole tar archive; download or copy it again."
        ) from error
