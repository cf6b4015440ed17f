"""Trained Melting Pot agents, exported by substrates-rl. Needs numpy, dm-env and onnxruntime.

`make()` gives a Melting Pot Policy, or a dict of them by name if there are several networks.
`roles()` gives the roles that each was trained in; give it no other. They take stock Melting Pot's
timesteps, of the substrate that population.json names.
"""

import functools
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

import dm_env
import numpy as np
import onnxruntime

_FOLDER = Path(__file__).resolve().parent
_SIDE = 8  # Of a cell, in pixels.


class State(NamedTuple):
    core: list[np.ndarray] | None  # None at an episode's start.
    previous_action: int
    seed: int


class Policy:
    """Samples its actions. Each episode's stream is seeded from Python's global `random`."""

    def __init__(self, file: str) -> None:
        self._file, options = file, onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(_FOLDER / file), options, ["CPUExecutionProvider"]
        )
        self._inputs = {feed.name for feed in self._session.get_inputs()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self._file,)

    def initial_state(self) -> State:
        return State(None, 0, random.getrandbits(64))

    def step(self, timestep: dm_env.TimeStep, prev_state: State) -> tuple[int, State]:
        probabilities, core = self._run(timestep, prev_state)
        stream, bounds = random.Random(prev_state.seed), probabilities.astype(float).cumsum()
        action = int((bounds[:-1] <= stream.random() * bounds[-1]).sum())
        return action, State(core, action, stream.getrandbits(64))

    def probabilities(self, timestep: dm_env.TimeStep, prev_state: State) -> np.ndarray:
        """Returns the probability of each action that `step` would sample from."""
        return self._run(timestep, prev_state)[0]

    def close(self) -> None:
        pass

    def __enter__(self) -> "Policy":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, timestep: dm_env.TimeStep, state: State) -> tuple[np.ndarray, list[np.ndarray]]:
        blank = [np.zeros(spec["shape"], spec["dtype"]) for spec in _manifest()["state"]]
        feeds = {f"state_{index}": leaf for index, leaf in enumerate(state.core or blank)}
        feeds["previous_action"] = np.array([state.previous_action], np.int64)
        feeds["first"] = np.array([state.core is None])
        for key, spec in _manifest()["observations"].items():
            feeds[key] = np.asarray(_observed(timestep, key), spec["dtype"])[None]
            if list(feeds[key].shape[1:]) != spec["shape"]:
                raise ValueError(
                    f"{key} must have the shape {spec['shape']}, not {list(feeds[key].shape[1:])}."
                )
        probabilities, _, *core = self._session.run(
            None, {k: x for k, x in feeds.items() if k in self._inputs}
        )
        return probabilities[0], core


def make() -> Any:
    policies = {name: Policy(f"{name}.onnx") for name in roles()}
    return policies if len(policies) > 1 else policies.popitem()[1]


def roles() -> dict[str, list[str]]:
    return dict(_manifest()["roles"])


@functools.cache
def _manifest() -> dict[str, Any]:
    return json.loads((_FOLDER / "population.json").read_bytes())


def _observed(timestep: dm_env.TimeStep, key: str) -> Any:
    if key == "REWARD":
        return timestep.reward or 0
    if key != "CELLS":
        return timestep.observation[key]
    rgb = np.asarray(timestep.observation["RGB"], np.uint8)
    tiles = rgb.reshape(len(rgb) // _SIDE, _SIDE, -1, _SIDE, 3).swapaxes(1, 2)
    return [[_read_tile(tile.tobytes()) for tile in row] for row in tiles]


@functools.cache
def _atlas() -> dict[str, np.ndarray]:
    with np.load(_FOLDER / "atlas.npz") as arrays:
        return dict(arrays)


@functools.lru_cache(maxsize=2**16)
def _read_tile(pixels: bytes) -> tuple[int, int, int]:
    atlas = _atlas()
    stack = match_tile(
        np.frombuffer(pixels, np.uint8).reshape(-1, 3),
        atlas["images"],
        atlas["candidates"],
        atlas["lower"],
    )
    return (
        (1, 1, 1)
        if stack is None
        else label_stack([(atlas["kinds"][n], int(atlas["labels"][n])) for n in stack])
    )


def match_tile(
    tile: np.ndarray, images: np.ndarray, candidates: np.ndarray, lower: np.ndarray
) -> list[int] | None:
    """Finds the fewest sprites that give a tile [pixel, RGB], from the bottom up."""
    colours, alphas = images[candidates, :, :3], images[candidates, :, 3:].astype(int)
    # Each is the sprites taken from the top, the colour left to explain, and the light that passes.
    frontier: list[tuple[list[int], np.ndarray, np.ndarray]] = [
        ([], tile.astype(float), np.ones((len(tile), 1)))
    ]
    while 0 < len(frontier) < 20_000:
        for taken, left, _ in frontier:
            drawn = np.zeros(tile.shape, int)
            for number in reversed(taken) if left.max() <= 3 else ():
                drawn = (
                    alphas[number] * colours[number] + (255 - alphas[number]) * drawn + 127
                ) // 255
            if (drawn == tile).all():
                return candidates[taken[::-1]].tolist()
        deeper = []
        for taken, left, passes in frontier:
            start = int(lower[taken[-1]]) if taken else 0
            shares = passes * alphas[start:] / 255
            lefts, slack = left - shares * colours[start:], np.where(shares == 1, 0.5, 3)
            fits = ((lefts >= -slack) & (lefts <= 255 * (passes - shares) + slack)).all((1, 2))
            for n in np.flatnonzero(fits & shares.any((1, 2))).tolist():
                deeper.append(([*taken, start + n], lefts[n], passes - shares[n]))
        frontier = deeper
    return None


def label_stack(stack: list[tuple[str, int]]) -> tuple[int, int, int]:
    """Picks the ground, the object and the player from (kind, label), from the bottom up."""
    kinds = stack[::-1]
    player = next((label for kind, label in kinds if kind == "player"), 0)
    rest = [(kind, label) for kind, label in kinds if kind not in ("player", "beam")]
    things = [label for kind, label in rest if kind != "floor"]
    top = next(iter(things), 0) or next((label for kind, label in kinds if kind == "beam"), 0)
    return next((label for _, label in rest if label != top), 0), top, player
