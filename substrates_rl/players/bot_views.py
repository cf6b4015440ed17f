"""Gives a bot's seats their visual features from tile ids, without drawing their views."""

from collections.abc import Sequence

import torch

from encoders.forms import GrowingTable
from scenarios.bots.vision import Vision
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.players.episodes import Seat, places_of


class BotViews:
    """One model's views. Its tiles and its table are kept from one batch to the next."""

    def __init__(self, vision: Vision, adapter: Adapter) -> None:
        self._vision, self._table = vision, GrowingTable()
        self._observations = ObservationBatch(adapter, (1, 0))
        self._seats: Sequence[Seat] = ()

    def features(self, seats: Sequence[Seat]) -> torch.Tensor:
        """`seats` must be another list whenever they or their episodes have changed."""
        observations = self._observations
        if observations.trim_dictionaries():
            self._table = GrowingTable()
        if seats is not self._seats:
            self._seats = seats
            observations.follow(*places_of(seats))
        observations.read()
        tiles = torch.from_numpy(observations.tiles()["RGB"])
        table = self._table.covering(tiles, lambda new: self._vision.table(new)[None])
        return self._vision.features(table[0], torch.from_numpy(observations.frames["RGB"][0]))

    def release(self) -> None:
        """Lets go of the batch, whose levels are large."""
        self._seats = ()
        self._observations.unfollow()
