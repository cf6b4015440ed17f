import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

from substrates_rl._util.wording import counted
from substrates_rl.cli.output import printing_aside
from substrates_rl.errors import InputError, unknown_name

_OF_A_SUBSTRATE = ("cells", "layers", "options", "map")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", default="substrates", metavar="|".join(_KINDS))
    parser.add_argument(
        "--substrate",
        metavar="NAME",
        help="for `cells`, `layers`, `options`, `map` and `scenarios`",
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects")


def run(arguments: argparse.Namespace) -> None:
    if arguments.kind not in _KINDS:
        raise unknown_name("list", arguments.kind, _KINDS)
    if arguments.kind in _OF_A_SUBSTRATE and not arguments.substrate:
        raise InputError(f"`list {arguments.kind}` needs --substrate NAME.")
    if arguments.substrate and arguments.kind not in (*_OF_A_SUBSTRATE, "scenarios"):
        raise InputError(
            "--substrate goes with `list cells`, `layers`, `options`, `map` and `scenarios`."
        )
    with printing_aside():
        items = _KINDS[arguments.kind](*filter(None, [arguments.substrate]))
    if arguments.json:
        print(json.dumps(items, indent=2))
        return
    if arguments.kind == "map":  # Only the map goes to standard output, so that it can be saved.
        print(items[0]["map"], flush=True)
        for character, prefabs in items[0]["characters"].items():
            print(f"{character!r}: {', '.join(prefabs)}", file=sys.stderr)
        return
    width = max((len(item["name"]) for item in items), default=0)
    for item in items:
        print(f"{item['name']:{width}}  {item['description']}")


def _substrates() -> list[dict[str, Any]]:
    from substrates_rl.engine.catalogue import load_substrate, substrate_names

    return [
        {
            "name": substrate.name,
            "description": f"{counted(len(roles), 'player')}, {len(substrate.action_set)} actions"
            + (f", roles: {', '.join(dict.fromkeys(roles))}" if len(set(roles)) > 1 else ""),
            "players": len(roles),
            "default_roles": roles,
            "valid_roles": sorted(substrate.valid_roles),
            "actions": len(substrate.action_set),
        }
        for substrate in map(load_substrate, substrate_names())
        for roles in [substrate.default_roles]
    ]


def _scenarios(substrate: str | None = None) -> list[dict[str, Any]]:
    from substrates_rl.engine.catalogue import load_substrate
    from substrates_rl.players.selection import all_official, official_for

    found = official_for(load_substrate(substrate).name) if substrate else all_official().values()
    keys = ("name", "description", "substrate", "roles", "is_focal", "background")
    return [{key: getattr(scenario, key) for key in keys} for scenario in found]


def _layers(substrate: str) -> list[dict[str, Any]]:
    from substrates_rl.adapters.layers import StableLayers
    from substrates_rl.engine.catalogue import load_substrate

    legend = StableLayers(load_substrate(substrate))
    layers = [
        {"name": name, "description": f"LAYER[:, :, {index}]", "layer": index}
        for index, name in enumerate(legend.layer_names)
    ]
    sprites = [
        {"name": name, "description": f"id {index}", "id": index}
        for index, name in enumerate(legend.sprite_names)
        if index
    ]
    return layers + sprites


def _cells(substrate: str) -> list[dict[str, Any]]:
    from substrates_rl.adapters.atlas import atlas_of
    from substrates_rl.engine.catalogue import load_substrate

    names = enumerate(atlas_of(load_substrate(substrate)).names)
    return [{"name": name, "description": f"id {index}", "id": index} for index, name in names]


def _options(substrate: str) -> list[dict[str, Any]]:
    from substrates_rl.engine.catalogue import load_substrate

    return [
        {"name": name, "description": json.dumps(default), "default": default}
        for name, default in load_substrate(substrate).option_defaults().items()
    ]


def _map(substrate: str) -> list[dict[str, Any]]:
    from substrates_rl.engine.catalogue import load_substrate

    loaded = load_substrate(substrate)
    text, prefabs = loaded.map_text()
    characters = {character: sorted(prefabs[character]) for character in sorted(prefabs)}
    return [{"name": loaded.name, "map": text, "characters": characters}]


def _encoders() -> list[dict[str, Any]]:
    from encoders import BUILT_IN

    return [
        {"name": name, "description": (kind.__doc__ or "").partition("\n")[0]}
        for name, kind in BUILT_IN.items()
    ]


def _recipes() -> list[dict[str, Any]]:
    from substrates_rl.config.recipes import recipes

    return [recipe._asdict() for recipe in recipes().values()]


def _zoo() -> list[dict[str, Any]]:
    from substrates_rl.zoo import zoo_results

    def described(result: dict[str, Any]) -> str:
        text = f"recipe {result['recipe']}, {result['agent_steps'] / 1e6:.1f}M steps"
        if result.get("score") is None:
            return f"{text}, no score"
        return f"{text}, score {result['score']:.2f} (ACB {result['published']['acb']:.2f})"

    return [result | {"description": described(result)} for result in zoo_results().values()]


_KINDS: dict[str, Callable[..., list[dict[str, Any]]]] = {
    "substrates": _substrates,
    "scenarios": _scenarios,
    "encoders": _encoders,
    "cells": _cells,
    "layers": _layers,
    "recipes": _recipes,
    "zoo": _zoo,
    "options": _options,
    "map": _map,
}
