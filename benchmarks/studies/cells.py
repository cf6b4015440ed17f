"""How often CELLS agrees with the engine's visible sprites, and what it costs."""

import argparse
import collections
import statistics
import time

import numpy as np

import substrates_rl as srl
from benchmarks import measure
from benchmarks.turns import update_speeds
from substrates_rl.adapters.atlas import UNKNOWN, Atlas, Labels, atlas_of
from substrates_rl.adapters.sprite_matching import drawn
from substrates_rl.config.schema import as_config
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names
from substrates_rl.engine.sprite_images import HEADINGS, Sprite

# One with two seats and small views, a usual one, and one with very many distinct tiles.
_TRAINED = "collaborative_cooking__cramped", "clean_up", "predator_prey__orchard"


def visible_labels(atlas: Atlas, sprites: dict[str, Sprite], names: list[str]) -> Labels | None:
    """Labels the engine's stack, less each sprite without which the pixels are the same."""
    parts = (name.rpartition(".") for name in names)
    images = [sprites[s].images[HEADINGS.index(h)] for s, _, h in parts if s in sprites]
    stack = [atlas.number(image) for image in images if image[..., 3].any()]
    if None in stack:
        return None
    whole, kept = drawn(atlas.images, np.array(stack, int)), np.array(stack, int)
    for index in range(-len(kept), 0):
        if (drawn(atlas.images, fewer := np.delete(kept, index)) == whole).all():
            kept = fewer
    return atlas.labels(kept.tolist())


def agreement(name: str, steps: int, seed: int = 1000) -> tuple[float, float, float]:
    """Returns the shares of cells that agree, that are unknown, and of stacks that agree."""
    substrate, generator = load_substrate(name), np.random.default_rng(seed)
    atlas, level = atlas_of(substrate), substrate.level(substrate.default_roles)
    level.reset(seed)
    sprites, names = level.sprite_images(), level.layer_legend()[1]
    counts = collections.Counter[bytes]()
    results: dict[bytes, tuple[bool, bool]] = {}
    for _ in range(steps):
        stacks = level.sprites()
        assert stacks is not None
        flat = stacks.reshape(-1, stacks.shape[-1])
        keys = flat.view(f"V{flat[0].nbytes}").ravel().tolist()
        counts.update(keys)
        for key in set(keys) - set(results):
            seat, row, column = map(int, np.unravel_index(keys.index(key), stacks.shape[:3]))
            tile = level.observe("RGB", seat)[8 * row : 8 * row + 8, 8 * column : 8 * column + 8]
            truth = visible_labels(
                atlas, sprites, [names[n] for n in stacks[seat, row, column] if n]
            )
            found = atlas.read(tile.copy())
            results[key] = found == truth, found[0] == UNKNOWN
        if level.step(generator.integers(len(substrate.action_set), size=len(level.rewards))):
            break
    agrees, unknown = np.average(list(results.values()), 0, [counts[key] for key in results])
    return float(agrees), float(unknown), float(np.mean([same for same, _ in results.values()]))


def times(name: str, steps: int) -> list[float]:
    """Returns the time of `env.step` with CELLS, over that with the usual keys.

    The first two ratios are of a third episode, with CELLS in place of RGB and beside it. The last
    is beside RGB in the first episode, in which every tile is new.
    """
    keys = (plain := srl.make(name, seed=0)).adapter.keys
    choices = [key for key in keys if key != "RGB"], keys
    envs = [plain, *(srl.make(name, seed=0, observe=[*observed, "CELLS"]) for observed in choices)]
    generator, seconds = np.random.default_rng(0), np.zeros((3, len(envs)))
    for spent in seconds:
        for env in envs:
            env.reset()
        for actions in generator.integers(len(plain.action_names), size=(steps, len(plain.roles))):
            for side in generator.permutation(len(envs)):
                start = time.perf_counter()
                timestep = envs[side].step(actions)
                spent[side] += time.perf_counter() - start
            if timestep.last():
                break
    first, _, last = seconds / seconds[:, :1]
    return [*last[1:], first[2]]


def training_time(name: str, updates: int = 30) -> float:
    """Returns the time of a step of training with `cells`, over that with `conv8x8`."""
    configs = [
        as_config({"substrate": name, "recipe": "general", "network": {"encoder": encoder}})
        for encoder in ("conv8x8", "cells")
    ]
    pixels, labels = map(statistics.harmonic_mean, update_speeds(configs, updates, warm_up=4))
    return pixels / labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrates", nargs="*", default=melting_pot_names())
    parser.add_argument("--steps", type=int, default=1000, help="of random play")
    arguments, rows = parser.parse_args(), []
    for name in arguments.substrates:
        shares = agreement(name, arguments.steps)
        labels, ratios = len(atlas_of(load_substrate(name)).names), times(name, arguments.steps)
        rows.append([name, labels, *(f"{x:.2%}" for x in shares), *(f"{x:.2f}×" for x in ratios)])
        print(*rows[-1], flush=True)
    header = ["Substrate", "Labels", "Cells that agree", "Unknown", "Stacks that agree"]
    measure.print_table([*header, "In place of RGB", "Beside RGB", "First episode"], rows)
    trained = [name for name in _TRAINED if name in arguments.substrates]
    measure.print_table(
        ["Substrate", "Training"], [[n, f"{training_time(n):.2f}×"] for n in trained]
    )
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
