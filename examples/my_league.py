"""A league that prefers the run's newer snapshots.

substrates-rl train coins --league examples/my_league.py:Recent --league-options power=2
"""

from collections.abc import Sequence
from typing import Any

import substrates_rl as srl


class Recent(srl.League):
    def __init__(self, roles: Sequence[str], power: float = 1.0, **options: Any) -> None:
        super().__init__(roles, **options)
        self.power = power

    def weights(self, partners: Sequence[srl.Partner], learners: int) -> list[float]:
        return [partner.agent_steps**self.power for partner in partners]
