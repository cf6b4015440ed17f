"""Makes sense of the journals, scores and reports of earlier releases."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.runs.metrics_log import METRICS_FILE
from substrates_rl.runs.provenance import weights_at

_REPORT_FILE = (
    r"(.*-)?(curves|agents|measures|events|partners|scores|differences|costs|runs|provenance)\.\w+"
)


def migrated_journal_line(line: dict[str, Any], earlier_keys: Mapping[str, str]) -> dict[str, Any]:
    """In release 0.2.0 only `evaluate` kept a journal, and it gave populations other keys."""
    if "command" in line:
        return line
    return line | {"command": "evaluate", "population": earlier_keys.get(line["population"])}


def label_names_run(
    label: str, evaluation: Path, is_alone: bool, run: Path, agent_steps: int
) -> bool:
    """Whether a score with no hash of its weights is a run's. The run may have moved since.

    Args:
        label: The population's path as it was typed, which is all that earlier releases stored.
        evaluation: The folder of the scores.
        is_alone: Whether the evaluation has no other population.
        run: The run's resolved folder.
        agent_steps: The steps at which both stand.
    """
    typed = Path(label).parent.parent if label.endswith(".pt") else RunReference.parse(label).path
    places = [above / typed for above in (*evaluation.parents, Path.cwd())]
    named = next((place.resolve() for place in places if (place / METRICS_FILE).exists()), None)
    home = evaluation.parent.parent
    is_inside = evaluation.is_relative_to(run) and is_alone
    is_below = run.is_relative_to(home) and run != home
    is_near = is_inside or (is_below and f"/{typed}".endswith(f"/{run.relative_to(home)}"))
    if named is None or named == run:
        return named == run or is_near
    weights = weights_at(run, agent_steps) if is_near else None
    return bool(weights) and weights_at(named, agent_steps) == weights


def is_report_file(path: Path) -> bool:
    """Reports once kept no ledger. Their files have our names, and lie beside our table of runs."""
    if not (name := re.fullmatch(_REPORT_FILE, path.name)):
        return False
    runs = [path.with_name(f"{prefix}runs.csv") for prefix in ("", name[1] or "")]
    return any(f.is_file() and b"variant,seed,privileged,finished" in f.read_bytes() for f in runs)
