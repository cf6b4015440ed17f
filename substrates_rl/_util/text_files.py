"""Reads text in the encodings that editors use, and writes CSV that is safe for spreadsheets."""

import csv
import io
import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl.errors import InputError


def read_text(path: Path) -> str:
    """Reads a file in UTF-8 or UTF-16, with or without a byte order mark, and any line endings.

    Raises:
        InputError: If the file is missing, empty, or in another encoding.
    """
    try:
        data = path.expanduser().read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path} is not UTF-8 text (line {line}); save it as UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} is empty; was it saved?")
    return io.StringIO(text, newline=None).read()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        fix = 'Text needs straight quotes, as in steps = "2M".'
        if "\N{NO-BREAK SPACE}" in text:
            fix += " It also has no-break spaces, as pasted text may; retype them."
        raise InputError(f"{path} is not valid TOML: {error}. {fix}") from error


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Encodes rows as CSV. Columns are in order of first appearance."""
    text = io.StringIO()
    columns = dict.fromkeys(key for row in rows for key in row)
    writer = csv.writer(text)
    for cells in (columns, *([row.get(key, "") for key in columns] for row in rows)):
        writer.writerow(map(as_cell, cells))
    return text.getvalue().encode()


def as_cell(value: Any) -> Any:
    """Escapes text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
