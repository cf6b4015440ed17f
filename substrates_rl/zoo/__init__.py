"""The agents that ship with the package, and their results."""

from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError, unknown_name

ZOO, ZOO_PREFIX, SUFFIX = "zoo", "zoo:", ".safetensors"
ZOO_FOLDER = Path(__file__).parent
RESULTS_FILE, LEGENDS_FILE = "results.jsonl", "legends.jsonl"


def zoo_substrates() -> list[str]:
    return sorted(path.stem for path in ZOO_FOLDER.glob(f"*{SUFFIX}"))


def zoo_results() -> dict[str, dict[str, Any]]:
    """Returns each substrate's recipe, cost and scores."""
    return {result["name"]: result for result in files.json_lines(ZOO_FOLDER / RESULTS_FILE)}


def shipped_legend(path: Path) -> dict[str, Any] | None:
    """Returns the legend of a shipped file in checkpoint format 2, which holds none itself."""
    if path.parent != ZOO_FOLDER:
        return None
    lines = files.json_lines(ZOO_FOLDER / LEGENDS_FILE)
    return next((line["legend"] for line in lines if line["name"] == path.stem), None)


def zoo_file(substrate: str) -> Path:
    if "@" in substrate:
        raise InputError(f"the zoo keeps no earlier checkpoints; leave @ out of zoo:{substrate}.")
    if substrate not in (known := zoo_substrates()):
        raise unknown_name(
            "zoo agent", substrate, known, "`substrates-rl list zoo` shows them all."
        )
    return ZOO_FOLDER / f"{substrate}{SUFFIX}"
