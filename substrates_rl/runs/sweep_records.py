"""What a sweep writes beside its runs: `sweep.json`, and a `trial.json` in each trial's folder."""

import json
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError

FORMAT_VERSION = 1
SWEEP_FILE, TRIAL_FILE, TRIALS_FOLDER = "sweep.json", "trial.json", "trials"
SWEEP_COPY = "sweep.toml"  # In each trial's folder.
PENDING, DONE, FAILED = "pending", "done", "failed"


def write_record(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2)
    files.write_atomically(path, text.encode())


def read_record(path: Path) -> dict[str, Any]:
    """Reads a record. Returns an empty dict if the file does not exist."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}); delete it, and run the sweep again."
        ) from None
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{path} was not written by a sweep; choose another --out.")
    if record["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path} was written by a later release; upgrade substrates-rl.")
    return record


def trial_states(sweep: Path, trials: list[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
    """Returns the trials, by default those in `sweep.json`, each with `status` and `error`."""
    states = []
    for trial in trials or read_record(sweep / SWEEP_FILE).get("trials", []):
        record = read_record(sweep / TRIALS_FOLDER / trial["name"] / TRIAL_FILE)
        states.append(
            {**trial, "status": record.get("status", PENDING), "error": record.get("error")}
        )
    return states
