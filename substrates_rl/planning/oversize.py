"""Refuses networks that cannot fit in memory, from the config alone, before building them."""

import itertools
import math

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from substrates_rl._util.terminal import as_size
from substrates_rl._util.wording import counted
from substrates_rl.config.schema import Config
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.errors import InputError
from substrates_rl.runtime.resources import usable_memory

_BYTES_FOR_A_WEIGHT = 12  # The weight and Adam's two moments.
_GATES = {"lstm": 4, "gru": 3}


def refuse_oversized(config: Config) -> None:
    """Compares a lower bound on the weights' memory with what can be used.

    Raises:
        InputError: If the weights alone are too large.
    """
    substrate = load_substrate(config.substrate, config.substrate_options, config.map)
    roles, network = substrate.check_roles(config.roles, config.players), config.network
    agents = config.agents or len(roles) - len(config.co_players.seats)
    substrate.check_seating(roles)
    features, keys = 1, config.observation.observe or substrate.published_observations
    if (
        "RGB" in keys
        and "RGB" in substrate.published_observations
        and network.encoder in (None, "conv8x8", "conv3x3", "patch")
    ):
        sides = substrate.observation_spec("RGB", roles).shape[:2]
        features = OUTPUT_CHANNELS * math.prod(
            max(0, side // FULL_SPRITE_SIZE - WINDOW + 1) for side in sides
        )
    widths = [features, *network.mlp]
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    weights += _GATES.get(network.core, 0) * network.core_size * (widths[-1] + network.core_size)
    if (needed := _BYTES_FOR_A_WEIGHT * agents * weights) > (usable := usable_memory()):
        raise InputError(
            f"this job needs over {as_size(needed)} of memory for the weights alone "
            f"({counted(agents, 'agent')} with over {weights:,} each), and {as_size(usable)} "
            "can be used. Lower agents, network.mlp or network.core_size."
        )
