"""Gives a bot's seats their visual features from tile ids, without drawing their views."""

import collections
from collections.abc import Sequence

import numpy as np
import torch

from scenarios.bots.vision import Vision
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.players.episode import Seat


class BotViews:
    """For one fixed list of seats."""

    def __init__(self, vision: Vision, adapter: Adapter, seats: Sequence[Seat]) -> None:
        self._vision = vision
        self._batch = ObservationBatch(adapter, (len(seats),))
        self._table, self._known = torch.empty(0, vision.matrix.shape[1]), 0
        by_level = collections.defaultdict(list)
        for row, seat in enumerate(seats):
            by_level[seat.episode.levels[FULL_SPRITE_SIZE]].append((row, seat.number))
        self._places = {level: np.array(own).T.copy() for level, own in by_level.items()}

    def features(self) -> torch.Tensor:
        if self._batch.trim_dictionaries():
            self._known = 0
        for level, (rows, numbers) in self._places.items():
            self._batch.write_seats((rows,), level, numbers)
        if len(tiles := self._batch.tiles()["RGB"]) > self._known:
            if len(tiles) > len(self._table):
                larger = torch.empty(2 * len(tiles), self._table.shape[1])
                larger[: self._known] = self._table[: self._known]
                self._table = larger
            new = torch.from_numpy(tiles[self._known :])
            self._table[self._known : len(tiles)], self._known = self._vision.table(new), len(tiles)
        return self._vision.features(self._table, torch.from_numpy(self._batch.frames["RGB"]))
