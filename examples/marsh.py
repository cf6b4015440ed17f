"""A custom substrate: commons harvest on a new map, with mud whose rule is in marsh/.

substrates-rl train examples/marsh.py --out runs/marsh
substrates-rl evaluate runs/marsh --trust examples/marsh.py
"""

from collections.abc import Sequence
from typing import Any

from meltingpot.configs.substrates import commons_harvest__open as commons

MAP = """
WWWWWWWWWWWWWW
W  A  ~~  A  W
W AAA ~~ AAA W
WAAAAA~~AAAAAW
W AAA ~~ AAA W
W  A  ~~  A  W
W            W
W Q P    P Q W
WWWWWWWWWWWWWW
"""

MUD = {
    "name": "mud",
    "components": [
        {
            "component": "StateManager",
            "kwargs": {
                "initialState": "mud",
                "stateConfigs": [{"state": "mud", "layer": "background", "sprite": "Mud"}],
            },
        },
        {"component": "Transform"},
        {
            "component": "Appearance",
            "kwargs": {"spriteNames": ["Mud"], "spriteRGBColors": [(90, 60, 30)]},
        },
        {"component": "Toll", "kwargs": {"cost": 0.25}},
    ],
}


def get_config() -> Any:
    config = commons.get_config()
    config.default_player_roles = ("default",) * 4
    return config


def build(roles: Sequence[str], config: Any) -> dict[str, Any]:
    definition = commons.build(roles, config)
    simulation = definition["simulation"]
    simulation["map"] = MAP
    simulation["prefabs"] = {**simulation["prefabs"], "mud": MUD}
    simulation["charPrefabMap"] = {**simulation["charPrefabMap"], "~": "mud"}
    # The Lua is looked for beside this file. Without these two keys, it stays Melting Pot's.
    return definition | {"levelDirectory": ".", "levelName": "marsh", "maxEpisodeLengthFrames": 300}
