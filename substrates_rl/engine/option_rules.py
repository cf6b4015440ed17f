"""Values with which an official substrate's Lua fails, but too rarely for a short trial to show."""

import json
import re
from collections.abc import Mapping
from typing import Any

from substrates_rl.errors import InputError


def check_rules(changed: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    options = {**defaults, **changed}
    for name, value in changed.items():
        if wanted := _broken_rule(name, value, options, defaults):
            raise InputError(
                f"substrate_options: {name} must be {wanted}, not {json.dumps(value)}."
            )


def _broken_rule(
    name: str, value: Any, options: Mapping[str, Any], defaults: Mapping[str, Any]
) -> str | None:
    """Describes what the value should be, or returns None if the level can play with it."""

    def one_of(allowed: Any, reason: str) -> str | None:
        values = value if isinstance(value, list) else [value]
        listed = " or ".join(map(json.dumps, allowed))
        return None if all(item in allowed for item in values) else f"{listed}, {reason}"

    match name.split("."):
        case ["Avatar", "useAbsoluteCoordinates"]:
            return "false, since the actions turn left and right, and name no compass point"
        case ["parent", "Role", "isChild"] | ["predator", "Role", "isPredator"]:
            return one_of([defaults[name]], "since other objects rely on that role")
        case ["Progress", "potential_pseudorewards"]:
            return "false, since Melting Pot's Lua for it fails as a game ends"
        case ["GameInteractionZapper", "numResources"]:
            return one_of([defaults[name]], "the size of the matrix")
        case [_, "Resource", "resourceClass"]:
            rows = range(1, len(options["TheMatrix.matrix"]) + 1)
            return one_of(rows, "a row of the matrix")
        case ["InteractionTaste", "mostTastyResourceClass"]:
            rows = range(1, len(options["TheMatrix.matrix"]) + 1)
            return one_of([-1, 0, *rows], "a row of the matrix or none")
        case ["ZappedByColor", argument] if argument.startswith("maxHealth"):
            return one_of([1, 2, 3], "since players are drawn with at most 3")
        case ["GraduatedSanctionsMarking", "hitLogic", "0", "levelIncrement"]:
            return one_of([0, 1], "since there are two levels")
        case ["GraduatedSanctionsMarking", "hitLogic", "1", "levelIncrement"]:
            return one_of([-1, 0], "since there are two levels")
        case [beam, "agentRole"]:
            tables = (re.match(rf"{beam}\.roleReward\w+\.(\w+)", option) for option in options)
            return one_of(sorted({found[1] for found in tables if found}), "which have rewards")
        case ["ReactionAlgebra", "reactions", _, "products"]:
            lists = (x for key, x in defaults.items() if key.endswith(("reactants", "products")))
            return one_of(sorted({item for items in lists for item in items}), "the compounds")
        case [("min_width" | "max_width" | "min_height" | "max_height") as field]:
            side, least = field[4:], 2 if "width" in field else 4
            if not least <= options[f"min_{side}"] <= options[f"max_{side}"]:
                return f"such that {least} <= min_{side} <= max_{side}"
    return None
