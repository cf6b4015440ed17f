"""Finds the agents that ship with the package, and their published results."""

import json
import os
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.plugins.references import RUN_PREFIX

ZOO, ZOO_PREFIX, SUFFIX = "zoo", "zoo:", ".safetensors"
ZOO_FOLDER = Path(__file__).parent.parent / ZOO
RESULTS_FILE, LEGENDS_FILE = "results.jsonl", "legends.jsonl"


def zoo_substrates() -> list[str]:
    return sorted(path.stem for path in ZOO_FOLDER.glob(f"*{SUFFIX}"))


def zoo_results() -> dict[str, dict[str, Any]]:
    """Returns each substrate's recipe, cost and scores."""
    file = ZOO_FOLDER / RESULTS_FILE
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    return {result["name"]: result for result in map(json.loads, lines)}


def shipped_legend(path: Path) -> dict[str, Any] | None:
    """Returns the legend of a shipped file in checkpoint format 2, which holds none itself."""
    if path.parent != ZOO_FOLDER:
        return None
    lines = files.json_lines(ZOO_FOLDER / LEGENDS_FILE)
    return next((line["legend"] for line in lines if line["name"] == path.stem), None)


def is_zoo_agent(entry: Any) -> bool:
    """Whether `entry` is `zoo:SUBSTRATE`. A user's own file or folder of that name comes first."""
    return _plain(entry).startswith(ZOO_PREFIX) and not Path(entry).exists()


def is_whole_zoo(entry: Any) -> bool:
    return _plain(entry) == ZOO


def zoo_file(entry: str | os.PathLike[str]) -> Path:
    """Returns the file of `zoo:SUBSTRATE`."""
    name, known = _plain(entry).removeprefix(ZOO_PREFIX).strip(), zoo_substrates()
    if "@" in name:
        raise InputError(f"the zoo keeps no earlier checkpoints; leave @ out of {entry}.")
    if name not in known:
        raise unknown_name("zoo agent", name, known, "`substrates-rl list zoo` shows them all.")
    return ZOO_FOLDER / f"{name}{SUFFIX}"


def is_stored_agent(entry: str) -> bool:
    """Whether a background entry names a run or a zoo agent."""
    return entry.startswith(RUN_PREFIX) or is_zoo_agent(entry)


def _plain(entry: Any) -> str:
    return os.fspath(entry).strip().lower() if isinstance(entry, str | os.PathLike) else ""
