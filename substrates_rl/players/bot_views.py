"""Gives a bot's seats their visual features from tile ids, without drawing their views."""

from collections.abc import Sequence

import torch

from encoders.stacked import with_rows
from scenarios.bots.vision import Vision
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.players.episodes import Seat, levels_of


class BotViews:
    """One model's views. Its tiles and its table are kept from one episode to the next."""

    def __init__(self, vision: Vision, adapter: Adapter) -> None:
        self._vision = vision
        self._batch = ObservationBatch(adapter, (0,))
        self._table, self._known = torch.empty(0), 0

    def begin(self, seats: Sequence[Seat]) -> None:
        """Drops what only earlier episodes could use."""
        self._batch.keep_looks(levels_of(seats, FULL_SPRITE_SIZE)[0])

    def features(self, seats: Sequence[Seat]) -> torch.Tensor:
        levels, which, numbers = levels_of(seats, FULL_SPRITE_SIZE)
        if self._batch.trim_dictionaries():
            self._known = 0
        if len(seats) != len(self._batch.vector):
            self._batch.resize((len(seats),))
        self._batch.write_levels(levels, which, numbers)
        if len(tiles := self._batch.tiles()["RGB"]) > self._known:
            rows = self._vision.table(torch.from_numpy(tiles[self._known :]))
            self._table, self._known = with_rows(self._table, self._known, rows[None]), len(tiles)
        return self._vision.features(self._table[0], torch.from_numpy(self._batch.frames["RGB"]))
