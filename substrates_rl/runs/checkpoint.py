"""Checkpoint files: tensors and plain data under a format version, read without running code."""

import dataclasses
import hashlib
import io
import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from substrates_rl._util import files
from substrates_rl.adapters.legend import Legend
from substrates_rl.config.settings import parse_count
from substrates_rl.errors import InputError
from substrates_rl.networks.network import TRAINING_ONLY
from substrates_rl.plugins.identity import Sources
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.runs.migrations.checkpoints import FORMAT_VERSION, migrated
from substrates_rl.runs.naming import BEST, FOLDER, SNAPSHOTS, checkpoint_paths, step_of
from substrates_rl.runs.provenance import Provenance, log_weights
from substrates_rl.zoo import SUFFIX, zoo_file


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]  # Fully resolved. Its `observation` table is the adapter spec.
    privileged: bool
    user_files: dict[str, str]  # The sha256 of each, by path.
    groups: list[list[int]]  # For each network, its agents.
    weights: dict[str, torch.Tensor]  # Each [network, ...].
    learner: dict[str, Any]  # The algorithm's state, needed only to resume.
    updates: int
    agent_steps: int
    seconds: float
    episodes_started: list[int]  # For each environment.
    agent_roles: list[str]
    provenance: Provenance
    legend: Legend | None  # None before format 3; see `migrations`.
    self_play_return: float | None = None  # Only the best checkpoint has this or the next.
    strangers_return: float | None = None
    sources: Sources = dataclasses.field(default_factory=dict)  # See `plugins.identity`.
    path: Path = dataclasses.field(default=Path(), compare=False)  # Where it was read; not stored.

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, weight in sorted(self.weights.items()):
            digest.update(name.encode() + weight.numpy().tobytes())
        return digest.hexdigest()

    def covers(self, step: float) -> bool:
        per_update = self.agent_steps / self.updates if self.updates else 1
        return 0 <= self.agent_steps - step < per_update


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    contents = io.BytesIO()
    torch.save(_as_stored(checkpoint), contents)
    path.parent.mkdir(exist_ok=True)
    files.write_atomically(path, contents.getvalue())


def write_agents(path: Path, checkpoint: Checkpoint) -> None:
    """Writes only what playing needs, in half precision, as a .safetensors file."""
    weights = {
        name: weight.half().contiguous()
        for name, weight in checkpoint.weights.items()
        if not name.startswith(TRAINING_ONLY)
    }
    fields = json.dumps(_as_stored(checkpoint) | {"weights": None, "learner": {}})
    path.parent.mkdir(exist_ok=True)
    files.write_atomically(path, safetensors.torch.save(weights, {"checkpoint": fields}))


def file_name(checkpoint: Checkpoint) -> str:
    return f"step-{checkpoint.agent_steps:012d}.pt"


def write_own_checkpoint(run: Path, path: Path, checkpoint: Checkpoint) -> None:
    """Also logs its hash, by which a report knows the run's evaluations."""
    write_checkpoint(path, checkpoint)
    log_weights(run, checkpoint.agent_steps, checkpoint.weights_sha256())


def save_checkpoint(run: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Writes atomically, and only then removes all but the newest `keep`."""
    write_own_checkpoint(run, path := run / FOLDER / file_name(checkpoint), checkpoint)
    for old in [older for older in checkpoint_paths(run) if older <= path][:-keep]:
        old.unlink()


def load_checkpoint(run: str | os.PathLike[str]) -> Checkpoint:
    """Reads a file, a run's newest intact checkpoint, RUN@STEP, RUN@best or zoo:SUBSTRATE."""
    reference = RunReference.parse(run)
    path = reference.path if reference.zoo_agent is None else zoo_file(reference.zoo_agent)
    if not (path := files.shipped(path)).exists():
        hint = " Name one of the zoo's agents, as zoo:SUBSTRATE." * reference.is_whole_zoo
        raise InputError(f"there is no run at {path}.{hint}")
    if reference.step is not None:
        return _load_step(path, reference.step)
    candidates = [path] if path.is_file() else checkpoint_paths(path)[::-1]
    if not candidates:
        raise InputError(f"{path} is not a run's folder: it has no {FOLDER}/step-*.pt.")
    for candidate in candidates:
        if (checkpoint := _read(candidate)) is None:
            continue
        if candidate != candidates[0]:
            warnings.warn(f"{candidates[0]} is damaged; using {candidate.name}.", stacklevel=2)
        return checkpoint
    raise InputError(f"{candidates[0]} is damaged, or is no substrates-rl checkpoint.")


def _as_stored(checkpoint: Checkpoint) -> dict[str, Any]:
    provenance, legend = checkpoint.provenance.as_dict(), checkpoint.legend
    return {
        "format_version": FORMAT_VERSION,
        **{key: value for key, value in vars(checkpoint).items() if key != "path"},
        "provenance": provenance,
        "legend": legend and dataclasses.asdict(legend),
    }


def _load_step(run: Path, step: str) -> Checkpoint:
    """Loads `best`, or the checkpoint at the end of the update that contains `step`."""
    if step == "best":
        if not (run / BEST).exists():
            raise InputError(f"{run} has no best checkpoint; train with --evaluate-steps N.")
        return load_checkpoint(run / BEST)
    paths = [*checkpoint_paths(run), *(run / SNAPSHOTS).glob("step-*.pt")]
    by_step = {step_of(path): path for path in paths}
    wanted = parse_count(step)
    if not isinstance(wanted, str) or wanted.isdigit():
        later = [stored for stored in by_step if stored >= float(wanted)]
        if later and (found := load_checkpoint(by_step[min(later)])).covers(float(wanted)):
            return found
    kept = ", ".join(map(str, sorted(by_step)[-20:]))
    raise InputError(
        f"{run} has no checkpoint at step {step}, only at {kept}. --snapshot-steps N keeps more."
    )


def _read(path: Path) -> Checkpoint | None:
    """Returns None if the file is damaged."""
    contents = _agents_in(path) if path.suffix == SUFFIX else _contents_of(path)
    if not isinstance(contents, dict) or not isinstance(contents.get("format_version"), int):
        return None
    if (version := contents.pop("format_version")) > FORMAT_VERSION:
        raise InputError(
            f"{path} has checkpoint format {version}, and this release reads formats up to "
            f"{FORMAT_VERSION}; upgrade substrates-rl."
        )
    try:
        contents = migrated(contents, version, path, _read)
        contents["provenance"] = Provenance.from_dict(contents["provenance"])
        contents["legend"] = contents["legend"] and Legend.from_dict(contents["legend"])
        known = {field.name for field in dataclasses.fields(Checkpoint)} - {"path"}
        return Checkpoint(**{key: contents[key] for key in known & set(contents)}, path=path)
    except (KeyError, TypeError):  # A field that every checkpoint needs is missing.
        return None


def _contents_of(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip():  # torch itself does not check the CRCs.
                    return None
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # Damage shows as any of many types.
            return None


def _agents_in(path: Path) -> Any:
    try:
        with safetensors.safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(name).float() for name in sorted(file.keys())}
            return json.loads(file.metadata()["checkpoint"]) | {"weights": weights}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        return None
