"""An adapter's observations as Gymnasium spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.guard import CELLS
from substrates_rl.errors import InputError

RENDER_METADATA = {"render_modes": ["rgb_array"], "render_fps": 12}


def observation_space(adapter: Adapter) -> spaces.Dict:
    boxes: dict[str, spaces.Space[Any]] = {}
    for key, (shape, dtype) in adapter.specs.items():
        limits = np.finfo(np.float32) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = np.array([limits.min, limits.max]).tolist()
        low, high = (0, len(adapter.cell_names) - 1) if key == CELLS else (low, high)
        boxes[key] = spaces.Box(low, high, shape or (1,), dtype.type)
    return spaces.Dict(boxes)


def with_vectors(observation: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Gives scalars the shape (1,), which libraries built on Gymnasium expect."""
    return {key: value if value.ndim else value[None] for key, value in observation.items()}


def checked_render_mode(mode: str | None) -> str | None:
    if mode not in (None, "rgb_array"):
        raise InputError(f"render_mode cannot be {mode!r}; use 'rgb_array' or None.")
    return mode
