"""Pays the bonuses of `[shaping]` that depend on the labels in a player's CELLS."""

import fnmatch

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.config.guard import CELLS
from substrates_rl.config.shaping import ShapingSettings, parse_seek
from substrates_rl.errors import InputError, unknown_name

_FORGETTING = 1 / 8  # Cells that a player's record of nearness recedes in each step.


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
        self._rules = [(*parse_seek(rule), amount) for rule, amount in settings.seek.items()]
        rows, columns = np.indices(adapter.specs[CELLS].shape[:2])
        row, column = adapter.own_cell
        self._distances = (abs(rows - row) + abs(columns - column)).ravel().astype(np.float32)
        self._reach = np.flatnonzero((columns == column) & ((rows == row) | (rows == row - 1)))
        self._records = np.full((len(settings.seek), *seen.vector.shape[:2]), np.inf)

    def __call__(self) -> np.ndarray:
        """Returns the bonuses [agent, env] for the views that have just been observed."""
        settings, bonuses = self._settings, np.zeros(self._records.shape[1:])
        shows = {pattern: self._shows(mask) for pattern, mask in self._masks.items()}
        touches = {pattern: own[..., self._reach].any(-1) for pattern, own in shows.items()}
        for pattern, amount in settings.touch.items():
            bonuses += amount * touches[pattern]
        is_free = ~np.any([touches[held] for held, *_ in self._rules if held], 0)
        for record, (held, goal, amount) in zip(self._records, self._rules, strict=True):
            # Only a new record pays. If every step did, players would learn to pace to and fro.
            applies = touches[held] if held else is_free
            nearest = np.where(shows[goal], self._distances, np.inf).min(-1)
            is_nearer = applies & (nearest < record) & np.isfinite(record)
            bonuses[is_nearer] += amount * np.minimum(record[is_nearer] - nearest[is_nearer], 1)
            record[:] = np.where(applies, np.minimum(record + _FORGETTING, nearest), np.inf)
        return bonuses

    def restart(self, ended: np.ndarray) -> None:
        self._records[..., ended] = np.inf

    def _shows(self, mask: np.ndarray) -> np.ndarray:
        """Returns whether each cell has one of the labels in `mask`, [agent, env, cell]."""
        frames, tiles = self._seen.frames[CELLS], self._seen.tiles().get(CELLS)
        if tiles is None:
            return mask[frames].any(-1).reshape(*frames.shape[:2], -1)
        return mask[tiles].any((1, 2, 3)).take(frames.reshape(*frames.shape[:2], -1))
