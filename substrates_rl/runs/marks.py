"""What a trained agent knows of its training, when it plays as a Policy."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl._util import files
from substrates_rl.adapters.legend import Legend, image_key
from substrates_rl.errors import InputError
from substrates_rl.runs.provenance import Provenance

EXPORT_FORMAT = 1
MANIFEST_FILE, POLICY_FILE, ATLAS_FILE = "population.json", "policy.py", "atlas.npz"


@dataclasses.dataclass(frozen=True)
class Marks:
    substrate: str
    roles: tuple[str, ...]
    action_names: tuple[str, ...]
    shapes: Mapping[str, tuple[int, ...]]  # Of the observations that it must be given.
    legend: Legend  # Of those observations.
    agent_steps: int
    provenance: Provenance
    privileged: bool = False
    is_export: bool = False  # It takes stock Melting Pot's observations, and reads CELLS itself.


def read_manifest(policy_file: Path) -> dict[str, Any] | None:
    """Returns the manifest of an export's `policy.py`, or None for any other file."""
    path = files.shipped(policy_file.with_name(MANIFEST_FILE))
    try:
        manifest = json.loads(path.read_bytes())
        version, _ = manifest["format_version"], manifest["action_names"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if version > EXPORT_FORMAT:
        raise InputError(f"{path} was written by a later release; upgrade substrates-rl.")
    return manifest


def export_marks(policy: Any) -> Marks | None:
    """Reads an exported Policy's marks from its folder. It holds none, as it runs without us."""
    model = getattr(policy, "__dict__", {}).get("_file")
    if not (isinstance(model, str) and model.endswith(".onnx")):
        return None
    steps = (vars(kind).get("step") for kind in reversed(type(policy).__mro__))
    code = getattr(next(filter(None, steps), None), "__code__", None)
    if not code or not (manifest := read_manifest(file := Path(code.co_filename))):
        return None
    legend, with_bots = Legend(), {"trained_with_bots": manifest["trained_with_bots"]}
    if (atlas := file.with_name(ATLAS_FILE)).exists():
        with np.load(atlas) as arrays:
            images = dict(zip(map(image_key, arrays["images"]), arrays["labels"], strict=True))
        legend = Legend(images=images, labels_other_seats=manifest.get("labels_other_seats", False))
    return Marks(
        manifest["substrate"],
        tuple(manifest["roles"].get(model.removesuffix(".onnx"), ())),
        tuple(manifest["action_names"]),
        {key: tuple(spec["shape"]) for key, spec in manifest["observations"].items()},
        legend,
        manifest["agent_steps"],
        Provenance.from_dict(manifest.get("provenance", {}) | with_bots),
        is_export=True,
    )
