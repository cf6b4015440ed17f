"""Brings the contents of a checkpoint in an earlier format up to the current one.

A new field with a default needs no step here. For any other change, add a step to `migrated`.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.legend import Legend
from substrates_rl.config.reward_list import in_plain_form
from substrates_rl.plugins.identity import MAIN_FILE, WEIGHTS, texts_by_place
from substrates_rl.plugins.objects import BUILT_IN_CLASSES
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.runs.migrations.configs import migrated_config
from substrates_rl.runs.naming import pinned_path, run_of
from substrates_rl.runs.provenance import Provenance
from substrates_rl.zoo import shipped_legend, zoo_file

FORMAT_VERSION = 3
# The files of release 0.1.0 that hold built-in encoders, cores and rewards.
_RELEASED_FILES = {
    "180b50f0bbc54bdd1175773c38d215e7015629605ba687806686e71459c8016a",  # convolutions.py
    "689aafab7d5084aa20ec183d0d5e34c3cd0fa1bd5757f2da86f60ab336954e14",  # cores.py
    "cc84bf9fe914d1738acfb4978c5fea15c81ed1448c9895422fcf0509b9935961",  # rewards.py
}
Contents = dict[str, Any]
Read = Callable[[Path], Any]  # Gives a file's `Checkpoint`, or None.


def _from_1_to_2(contents: Contents) -> Contents:
    """Format 2 names built-in classes, records `sources`, and counts each weight's Adam steps."""
    config, hashes = contents["config"], contents["user_files"]

    def by_name(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: by_name(item) for key, item in value.items()}
        file, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
        return BUILT_IN_CLASSES.get(name, value) if hashes.get(file) in _RELEASED_FILES else value

    config = by_name(config)
    sources = {
        place: {MAIN_FILE: hashes[file]}
        for place, text in texts_by_place(config).items()
        if (file := text.rpartition(":")[0]) in hashes
    }
    user_files = {file: digest for file, digest in hashes.items() if digest not in _RELEASED_FILES}
    learner = contents["learner"] and contents["learner"] | {"steps": _adam_steps(contents)}
    return contents | {
        "config": config,
        "user_files": user_files,
        "sources": sources,
        "learner": learner,
    }


def _adam_steps(contents: Contents) -> dict[str, torch.Tensor]:
    config = contents["config"]
    if config["algorithm"] == "ppo":
        count = contents["updates"] * config["ppo"]["epochs"] * config["ppo"]["minibatches"]
    else:
        count = contents["learner"]["gradient_steps"]
    delay = config["td3"]["policy_delay"] if config["algorithm"] == "td3" else 1
    return {
        name: torch.full([len(weight)], count // delay if name.startswith("policy.") else count)
        for name, weight in contents["weights"].items()
    }


def _from_2_to_3(contents: Contents, path: Path, read: Read) -> Contents:
    """Format 3 records `provenance` and `legend`. The first is rebuilt as far as the run allows."""
    contents = contents | {"config": in_plain_form(migrated_config(contents["config"]))}
    config, run = contents["config"], run_of(path)
    pins = [pinned_path(run, x[WEIGHTS]) for x in contents["sources"].values() if WEIGHTS in x]
    co_players = filter(None, map(read, filter(Path.exists, pins)))
    provenance = dataclasses.replace(
        Provenance.of_config(config),
        privileged_in_training=tuple(contents["privileged_in_training"]),
        trained_with_bots=contents["trained_with_bots"]
        or any(co_player.provenance.trained_with_bots for co_player in co_players),
    )
    name = config.get("init_from") or ""
    if substrate := RunReference.parse(name).zoo_agent:
        origin = read(zoo_file(substrate))
        provenance = provenance.started_from(name, origin.provenance, origin.agent_steps)
    elif name:  # That path may hold other agents by now.
        provenance = dataclasses.replace(provenance, origin=(name,), inherited_steps=None)
    return contents | {"provenance": provenance.as_dict(), "legend": shipped_legend(path)}


def migrated(contents: Contents, version: int, path: Path, read: Read) -> Contents:
    """Converts the contents of the checkpoint at `path` from `version` to `FORMAT_VERSION`."""
    if version < 2:
        contents = _from_1_to_2(contents)
    if version < 3:
        contents = _from_2_to_3(contents, path, read)
    return contents


def legend_before_format_3(adapter: Adapter) -> Legend:
    """Rebuilds the legend that a checkpoint did not store, from the adapter of its own game.

    Its labels were those of the default seats alone, sorted by names that held the engine's object
    ids. Its network took the middle of the last row but one for its own cell.
    """
    if not adapter.legend.cell_names:
        return adapter.legend
    default = Adapter(adapter.substrate, adapter.spec).atlas
    now, then = default.image_names(), default.image_names(rename=str)
    renamed = {then[image]: name for image, name in now.items()}
    names = (*default.names[:2], *(renamed[name] for name in sorted(renamed)))
    images = default.legend.images.items()
    return dataclasses.replace(
        adapter.legend,
        cell_names=names,
        images={image: names.index(default.names[label], 2) for image, label in images},
        own_cell=None,
        labels_other_seats=adapter.atlas.names == default.names,
    )
