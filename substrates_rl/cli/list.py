import argparse
import json
from typing import Any

from substrates_rl.errors import unknown_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", default="substrates", metavar="|".join(_KINDS))
    parser.add_argument("--json", action="store_true", help="print a list of objects")


def run(arguments: argparse.Namespace) -> None:
    if arguments.kind not in _KINDS:
        raise unknown_name("list", arguments.kind, _KINDS)
    items = _KINDS[arguments.kind]()
    if arguments.json:
        print(json.dumps(items, indent=2))
        return
    width = max(len(item["name"]) for item in items)
    for item in items:
        print(f"{item['name']:{width}}  {item['description']}")


def _substrates() -> list[dict[str, Any]]:
    from substrates_rl.engine.catalogue import load_substrate, substrate_names

    return [
        {
            "name": substrate.name,
            "description": f"{len(roles)} players, {len(substrate.action_set)} actions"
            + (f", roles: {', '.join(dict.fromkeys(roles))}" if len(set(roles)) > 1 else ""),
            "players": len(roles),
            "default_roles": roles,
            "valid_roles": sorted(substrate.valid_roles),
            "actions": len(substrate.action_set),
        }
        for substrate in map(load_substrate, substrate_names())
        for roles in [substrate.default_roles]
    ]


def _scenarios() -> list[dict[str, Any]]:
    from substrates_rl.evaluation.selection import all_official

    keys = ("name", "description", "substrate", "roles", "is_focal", "background")
    return [{key: getattr(scenario, key) for key in keys} for scenario in all_official().values()]


def _encoders() -> list[dict[str, Any]]:
    from encoders import BUILT_IN

    return [{"name": name, "description": kind.__doc__} for name, kind in BUILT_IN.items()]


_KINDS = {"substrates": _substrates, "scenarios": _scenarios, "encoders": _encoders}
