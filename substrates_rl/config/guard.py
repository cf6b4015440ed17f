"""The allow-list of observations. Any other observation is privileged."""

import difflib
from collections.abc import Iterable

from substrates_rl.errors import PrivilegedObservationError

# The observations that official scenarios give to focal agents.
PERMITTED = (
    "RGB",
    "COLLECTIVE_REWARD",
    "HUNGER",
    "INVENTORY",
    "MY_OFFER",
    "OFFERS",
    "READY_TO_SHOOT",
    "STAMINA",
    "VOTING",
)
REWARD = "REWARD"  # The timestep's own reward, which every focal policy gets.
CELLS = "CELLS"  # Labels that are read from the agent's own RGB.
# These are computed from what focal agents get, and are observed only when they are named.
DERIVED = (REWARD, CELLS)
_REASONS = {
    "LAYER": "it names every object, invisible ones too; CELLS names the visible ones",
    "TURNED_LAYER": "it names every object, invisible ones too; CELLS names the visible ones",
    "WORLD.RGB": "it shows the whole map",
    "POSITION": "it gives the true position",
    "ORIENTATION": "it gives the true heading",
}


def privileged_keys(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key not in PERMITTED and key not in DERIVED]


def refuse_privileged(keys: Iterable[str]) -> None:
    allowed = PERMITTED + DERIVED
    for key in privileged_keys(keys):
        reason = _REASONS.get(key, f"it is not one of {', '.join(allowed)}")
        close = difflib.get_close_matches(key, allowed, n=1) if key not in _REASONS else []
        raise PrivilegedObservationError(
            f"{key} is a privileged observation: {reason}, and official scenarios hide it from "
            "focal agents. To use it anyway, and give up official scores, pass --allow-privileged "
            "(allow_privileged=True in Python, allow_privileged = true under [observation])."
            + (f" Or did you mean {close[0]!r}?" if close else "")
        )


# The view of each encoder that does not read pixels. A config is built without importing them.
VIEW_OF_ENCODER = {"cells": CELLS, "attention": CELLS, "layers": "TURNED_LAYER"}
