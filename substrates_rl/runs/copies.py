"""Keeps in a run's folder the user's code and the other agents that it takes to repeat the run."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.config.kept_copies import COPIES_FILE
from substrates_rl.engine.substrate import Substrate
from substrates_rl.engine.upstream import tree_around
from substrates_rl.plugins.neighbours import neighbourhood
from substrates_rl.plugins.references import references_in, split_reference
from substrates_rl.runs.checkpoint import Checkpoint, write_checkpoint
from substrates_rl.runs.marks import POLICY_FILE, read_manifest
from substrates_rl.runs.naming import ORIGIN, pinned_path

CODE = "code"


def pin_agents(run: Path, co_players: Mapping[str, Checkpoint], origin: Checkpoint | None) -> None:
    """Copies the other agents that a resume needs."""
    if origin:
        write_checkpoint(run / ORIGIN, dataclasses.replace(origin, learner={}))
    for co_player in co_players.values():
        if not (pin := pinned_path(run, co_player.weights_sha256())).exists():
            write_checkpoint(pin, co_player)


def keep_copies(
    run: Path,
    config: Mapping[str, Any],
    substrate: Substrate,
    co_players: Mapping[str, Checkpoint],
    origin: Checkpoint | None,
) -> None:
    """Copies the code, and lists it with the pinned agents."""
    index = run / COPIES_FILE
    records = json.loads(index.read_bytes()) if index.exists() else {}
    for entry, co_player in co_players.items():
        pin = pinned_path(run, co_player.weights_sha256())
        records.setdefault(entry, _agents_record(co_player, pin.relative_to(run)))
    if origin:
        records.setdefault(config["init_from"], _agents_record(origin, Path(ORIGIN)))
    for reference in dict.fromkeys(references_in(config)):
        path, name = split_reference(reference)
        if files.shipped(path).is_file():
            needed = _needed_by(path, substrate if reference == config["substrate"] else None)
            copy, hashes = _copied(needed, neighbourhood(path).root, run)
            records[reference] = {"copy": f"{copy}:{name}", "files": hashes}
    files.write_atomically(index, json.dumps(records, indent=2).encode())


def _agents_record(agents: Checkpoint, copy: Path) -> dict[str, Any]:
    path = agents.path.resolve()
    return {"copy": str(copy), "files": {str(path): files.sha256(path) if path.is_file() else ""}}


def _needed_by(path: Path, substrate: Any) -> list[Path]:
    """Lists a user's file first, and then its imports, its Lua, its fork or its exported models."""
    needed = [files.shipped(file) for file in (path, *neighbourhood(path).files)]
    if path.name == POLICY_FILE and read_manifest(path):
        needed += [x for x in needed[0].parent.iterdir() if x.suffix in (".onnx", ".npz", ".json")]
    if substrate:
        if tree_around(path):
            needed += [
                x for x in substrate.root.glob("meltingpot/**/*") if x.suffix in (".py", ".lua")
            ]
        level = Path(substrate.settings(substrate.probe_roles, 0)["prelude.level"])
        if not level.is_relative_to(substrate.root / "meltingpot"):
            needed += level.rglob("*.lua")
    return list(dict.fromkeys(file.resolve() for file in needed))


def _copied(paths: list[Path], import_root: Path, run: Path) -> tuple[Path, dict[str, str]]:
    """Copies files as they lie, under their hash. Returns the first's copy, and each one's hash."""
    # A package and a level go by their folder's name, so the copy keeps that too.
    root = Path(os.path.commonpath([import_root.resolve(), *(x.parent for x in paths)])).parent
    hashes = {str(path): files.sha256(path) for path in paths}
    folder = Path(CODE, hashlib.sha256(" ".join(sorted(hashes.values())).encode()).hexdigest()[:8])
    for path in paths:
        if not (copy := run / folder / path.relative_to(root)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(copy, path.read_bytes())
    return folder / paths[0].relative_to(root), hashes
