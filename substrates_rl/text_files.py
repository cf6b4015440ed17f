"""TOML as users' editors save it, and CSV as their spreadsheets read it."""

import codecs
import csv
import io
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl.errors import InputError

RUN_PREFIX = "run:"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path} is not UTF-8 text (line {line}); save it as UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} is empty; was it saved?")
    try:
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except tomllib.TOMLDecodeError as error:
        fix = 'Text needs straight quotes, as in steps = "2M".'
        if "\N{NO-BREAK SPACE}" in text:
            fix += " It also has no-break spaces, as pasted text may; retype them."
        raise InputError(f"{path} is not valid TOML: {error}. {fix}") from error


def with_files_beside(value: Any, folder: Path, key: str = "") -> Any:
    """A FILE.py or a run that a file names is looked for beside that file first."""
    if isinstance(value, dict):
        return {key: with_files_beside(item, folder, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_files_beside(item, folder, key) for item in value]
    if isinstance(value, str) and key == "init_from":
        return _run_beside(value, folder)
    if isinstance(value, str) and value.startswith(RUN_PREFIX):
        return RUN_PREFIX + _run_beside(value.removeprefix(RUN_PREFIX).strip(), folder)
    if isinstance(value, str) and plugins.is_reference(value):
        value = plugins.substrate_reference(value) if key == "substrate" else value
        beside = str(folder / value)
        is_there = plugins.split_reference(beside)[0].is_file()
        return plugins.absolute_reference(beside if is_there else value)
    return value


def _run_beside(run: str, folder: Path) -> str:
    path = Path(run).expanduser()
    without_step = path.with_name(path.name.rpartition("@")[0] or path.name) if path.name else path
    is_there = (folder / path).exists() or (folder / without_step).exists()
    return str(folder / path if is_there else path)


def as_csv(rows: Sequence[Mapping[str, Any]], missing: object = "") -> bytes:
    """Columns come in the order in which they first appear."""
    text = io.StringIO()
    columns = dict.fromkeys(key for row in rows for key in row)
    writer = csv.writer(text)
    for cells in (columns, *([row.get(key, missing) for key in columns] for row in rows)):
        writer.writerow(map(_as_cell, cells))
    return text.getvalue().encode()


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
