"""Identifies a user's files by their content."""

from typing import Any

from substrates_rl._util import files
from substrates_rl.plugins.references import references_in, split_reference


def fingerprints(value: Any) -> dict[str, str]:
    """The sha256 of each user file that plain data refers to, by path."""
    copies = {
        (path := split_reference(name)[0]): files.shipped(path) for name in references_in(value)
    }
    return {str(path): files.sha256(copy) for path, copy in copies.items() if copy.is_file()}
