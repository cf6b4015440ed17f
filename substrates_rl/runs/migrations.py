"""Brings the contents of a checkpoint in an earlier format up to the current one.

A new field with a default needs no step here. For any other change, add a function to `_STEPS`.
"""

from collections.abc import Callable
from typing import Any

import torch

from substrates_rl.plugins.identity import MAIN_FILE, texts_by_place
from substrates_rl.plugins.objects import BUILT_IN_CLASSES

# The files of release 0.1.0 that hold built-in encoders, cores and rewards.
_RELEASED_FILES = {
    "180b50f0bbc54bdd1175773c38d215e7015629605ba687806686e71459c8016a",  # convolutions.py
    "689aafab7d5084aa20ec183d0d5e34c3cd0fa1bd5757f2da86f60ab336954e14",  # cores.py
    "cc84bf9fe914d1738acfb4978c5fea15c81ed1448c9895422fcf0509b9935961",  # rewards.py
}
Contents = dict[str, Any]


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


_STEPS: list[Callable[[Contents], Contents]] = [_from_1_to_2]
FORMAT_VERSION = len(_STEPS) + 1


def migrated(contents: Contents, version: int) -> Contents:
    """Converts the contents of a checkpoint from format `version` to `FORMAT_VERSION`."""
    for step in _STEPS[version - 1 :]:
        contents = step(contents)
    return contents
