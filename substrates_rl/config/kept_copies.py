"""Points a run's stored config at the run's own copies of whatever has changed since."""

import json
import warnings
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import changed_part, describe_change, source_of, texts_by_place
from substrates_rl.plugins.references import is_reference
from substrates_rl.plugins.run_reference import RUN_PREFIX, RunReference

CONFIG_FILE, SOURCES_FILE, COPIES_FILE = "config.toml", "sources.json", "copies.json"


def as_trained_with(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Leaves the `values` of any file but a run's config as they are.

    Raises:
        InputError: If a file has changed, and the run is of a release that kept no copy.
    """
    run = path.expanduser().absolute().parent
    if path.name != CONFIG_FILE or not (run / SOURCES_FILE).is_file():
        return values
    if not (run / COPIES_FILE).is_file():
        _refuse_edits(values, run)
        return values
    copies = json.loads((run / COPIES_FILE).read_bytes())

    def kept(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: kept(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [kept(item, key) for item in value]
        if not isinstance(value, str) or value not in copies or _is_unchanged(value, copies[value]):
            return value
        copy = str(run / copies[value]["copy"])
        warnings.warn(f"{value} has changed or moved; using the run's copy, {copy}.", stacklevel=2)
        return RUN_PREFIX + copy if key == "policies" and not is_reference(value) else copy

    return kept(values)


def _is_unchanged(text: str, record: dict[str, Any]) -> bool:
    hashes = {Path(name): sha256 for name, sha256 in record["files"].items()}
    if not all(path.is_file() and files.sha256(path) == x for path, x in hashes.items()):
        return False
    if is_reference(text) or (run := RunReference.parse(text)).is_zoo_agent:
        return True
    [checkpoint] = hashes
    named = run.path.resolve()
    is_newest = checkpoint == max(checkpoint.parent.glob("*.pt"), default=None)
    return named == checkpoint or (named in checkpoint.parents and (is_newest or bool(run.step)))


def _refuse_edits(values: dict[str, Any], run: Path) -> None:
    sources = json.loads((run / SOURCES_FILE).read_bytes())
    for place, text in texts_by_place(values).items():
        if is_reference(text) and (part := changed_part(sources.get(place, {}), source_of(text))):
            raise InputError(
                f"{describe_change(text, part)} has changed since {run} was trained, and that run "
                f"kept no copy. Restore it, or to train with it as it is, copy {CONFIG_FILE} to "
                "another name."
            )
