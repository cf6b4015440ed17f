"""Pays the bonuses of `[shaping]` that depend on the labels in a player's CELLS."""

import fnmatch

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.config.guard import CELLS
from substrates_rl.config.shaping import ShapingSettings, parse_seek
from substrates_rl.errors import InputError, unknown_name

_UNSEEN = 1000  # The distance to a label that is not in view.


def label_masks(settings: ShapingSettings, adapter: Adapter) -> dict[str, np.ndarray]:
    """Returns, for each pattern in the settings, which of the legend's labels it matches.

    Raises:
        InputError: If the agents do not observe CELLS, or a pattern matches no label.
    """
    patterns = [
        *settings.touch,
        *(own for rule in settings.seek for own in parse_seek(rule) if own),
    ]
    if patterns and CELLS not in adapter.keys:
        raise InputError("shaping.touch and shaping.seek read CELLS; add --encoder cells.")
    names, masks = adapter.cell_names if patterns else [], {}
    for pattern in patterns:
        masks[pattern] = np.array([fnmatch.fnmatchcase(name, pattern) for name in names])
        if not masks[pattern].any():
            raise unknown_name(
                "label", pattern, names, "`substrates-rl list cells` shows them all."
            )
    return masks


class LabelShaping:
    def __init__(self, settings: ShapingSettings, adapter: Adapter, seen: ObservationBatch) -> None:
        self._settings, self._seen = settings, seen
        self._masks = label_masks(settings, adapter)
        rows, columns = np.indices(adapter.specs[CELLS].shape[:2])
        row, column = adapter.own_cell
        self._distances = (abs(rows - row) + abs(columns - column)).ravel().astype(np.int16)
        self._reach = np.flatnonzero((columns == column) & ((rows == row) | (rows == row - 1)))
        self._before = np.full((len(settings.seek), *seen.vector.shape[:2]), _UNSEEN)

    def __call__(self) -> np.ndarray:
        """Returns the bonuses [agent, env] for the views that have just been observed."""
        settings, bonuses = self._settings, np.zeros(self._before.shape[1:])
        shows = {pattern: self._shows(mask) for pattern, mask in self._masks.items()}
        touches = {pattern: own[..., self._reach].any(-1) for pattern, own in shows.items()}
        for pattern, amount in settings.touch.items():
            bonuses += amount * touches[pattern]
        rules = list(map(parse_seek, settings.seek))
        is_free = ~np.any([touches[held] for held, _ in rules if held], 0)
        for before, (held, goal), amount in zip(
            self._before, rules, settings.seek.values(), strict=True
        ):
            nearest = np.where(shows[goal], self._distances, _UNSEEN).min(-1)
            now = np.where(touches[held] if held else is_free, nearest, _UNSEEN)
            # A longer change is a turn, or a goal that has come or gone.
            bonuses += amount * (before - now) * (abs(before - now) == 1)
            before[:] = now
        return bonuses

    def restart(self, ended: np.ndarray) -> None:
        self._before[..., ended] = _UNSEEN

    def _shows(self, mask: np.ndarray) -> np.ndarray:
        """Returns whether each cell has one of the labels in `mask`, [agent, env, cell]."""
        frames, tiles = self._seen.frames[CELLS], self._seen.tiles().get(CELLS)
        if tiles is None:
            return mask[frames].any(-1).reshape(*frames.shape[:2], -1)
        return mask[tiles].any((1, 2, 3)).take(frames.reshape(*frames.shape[:2], -1))
