"""Stores runs that observe labels, and other results, as release 0.2.0 writes them.

Run it in an empty folder, with that release installed, and copy `0.2.0.tar.xz` here.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

import substrates_rl as srl

KITCHEN, COMMONS = "collaborative_cooking__cramped", "commons_harvest__open"
SHORT = {"episode_length": 12}
# The engine's ids of these cooks are 99 and 101, which sort in the other order.
LONG_KITCHEN = f"xx##C##xx\nxxOP  Oxx\nxx#  P#xx\nxx#D#T#xx\n{'#' * 42}\n"
CELLS = {"mlp": [8], "core_size": 16, "sharing": "all", "encoder": "cells"}
ATTENTION = CELLS | {"encoder": "attention"}
RUNS = {
    "cells": {},
    "another_map": {"map": LONG_KITCHEN},
    "more_seats": {"substrate": COMMONS, "players": 16, "network": ATTENTION},
    "centred": {"network": ATTENTION, "substrate_options": SHORT | {"Avatar.view.centered": True}},
    "layers": {"network": CELLS | {"encoder": "layers"}, "observation": {"allow_privileged": True}},
    "league": {"league": "past", "league_options": {"snapshot_steps": 32}},
    "taught": {
        "substrate": "collaborative_cooking__forced",
        "teaching": {"cost": 1},
        "shaping": {"roaming": 0.1},
        "league": "diverse",
        "league_options": {"partners": 2, "partner_steps": 1000},
    },
    "tuned": {"init_from": "cells"},
}


def values_of(population):
    """Each seat's value at each step of one episode, which follows every label in view."""
    with tempfile.TemporaryDirectory() as folder:
        return pd.read_parquet(srl.record(population, folder))["value"].dropna().tolist()


def store():
    base = {"substrate": KITCHEN, "substrate_options": SHORT, "network": CELLS, "steps": 64}
    base |= {"workers": 1, "keep_checkpoints": 1, "rollout": {"envs": 2, "steps": 8}}
    base |= {"ppo": {"sequence_length": 4, "minibatches": 2}}
    values = {
        name: values_of(srl.train(srl.Config(**base | changes), name))
        for name, changes in RUNS.items()
    }
    Path("values.json").write_text(json.dumps(values))
    srl.export("cells", "exported")
    srl.record("cells", "recorded")
    srl.evaluate("cells", "self_play", episodes=2, workers=1, out="cells/evaluations/first")


if __name__ == "__main__":
    store()
    stored = sorted(Path().iterdir())
    with tarfile.open("0.2.0.tar.xz", "w:xz") as archive:
        for path in stored:
            archive.add(path)
