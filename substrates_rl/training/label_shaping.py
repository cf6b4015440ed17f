"""Pays the bonuses of `[shaping]` that depend on the labels in a player's CELLS."""

import fnmatch

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.config.guard import CELLS
from substrates_rl.config.shaping import ShapingSettings, parse_seek
from substrates_rl.errors import InputError, unknown_name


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
        distances = (abs(rows - row) + abs(columns - column)).ravel()
        self._nearness = (distances.max() + 1 - distances).astype(np.int16)
        self._reach = np.flatnonzero((columns == column) & ((rows == row) | (rows == row - 1)))
        self._worth = self._read()[1]

    def __call__(self) -> np.ndarray:
        """Returns the bonuses [agent, env] for the views that have just been observed."""
        touched, worth = self._read()
        gained, self._worth = worth - self._worth, worth
        return touched + gained

    def restart(self, ended: np.ndarray) -> None:
        """Call this once the new episodes have been observed."""
        self._worth[:, ended] = self._read()[1][:, ended]

    def _read(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the bonuses of `touch`, and the potential of `seek`. Both are [agent, env].

        Only a potential's changes are paid. Paying for steps alone would let a player turn its
        back on a label, retreat for free, and be paid again for coming.
        """
        shows = {pattern: self._shows(mask) for pattern, mask in self._masks.items()}
        touches = {pattern: own[..., self._reach].any(-1) for pattern, own in shows.items()}
        touched, worth = np.zeros((2, *self._seen.vector.shape[:2]))
        for pattern, amount in self._settings.touch.items():
            touched += amount * touches[pattern]
        for rule, amount in self._settings.seek.items():
            held, goal = parse_seek(rule)
            nearness = (shows[goal] * self._nearness).max(-1)
            worth += amount * nearness * (touches[held] if held else 1)
        return touched, worth

    def _shows(self, mask: np.ndarray) -> np.ndarray:
        """Returns whether each cell has one of the labels in `mask`, [agent, env, cell]."""
        frames, tiles = self._seen.frames[CELLS], self._seen.tiles().get(CELLS)
        if tiles is None:
            return mask[frames].any(-1).reshape(*frames.shape[:2], -1)
        return mask[tiles].any((1, 2, 3)).take(frames.reshape(*frames.shape[:2], -1))
