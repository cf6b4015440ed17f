"""Stores how each shipped agent opens two episodes. Run it again when the zoo is trained again.

python -m tests.zoo.zoo_openings
"""

import json
import zlib
from pathlib import Path

import numpy as np

import substrates_rl as srl
from substrates_rl.zoo import zoo_substrates

FILE = Path(__file__).with_suffix(".json")


def checksum(trace):
    return zlib.crc32(np.asarray(trace.actions, np.int64).tobytes())


def openings(name):
    """The per-capita return of 100 steps of self-play, and a checksum of every action in them."""
    brief = {"substrate_options": {"episode_length": 100}, "measures": checksum, "workers": 1}
    rows = srl.evaluate(f"zoo:{name}", "self_play", episodes=2, **brief).rows()
    episodes = [[row for row in rows if row["episode"] == number] for number in (0, 1)]
    return [
        [round(np.mean([row["return"] for row in seats]), 4), int(seats[0]["measure.checksum"])]
        for seats in episodes
    ]


if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(openings(name))}' for name in zoo_substrates()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
