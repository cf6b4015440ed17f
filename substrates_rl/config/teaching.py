"""The `[teaching]` table: imitation of a scripted teacher, which fades as training goes on."""

from typing import ClassVar

from substrates_rl.config.schedule import linear_schedule
from substrates_rl.config.settings import Settings, setting


class TeachingSettings(Settings):
    table: ClassVar[str] = "teaching"

    cost: float = setting(0.0, "weight of the loss for acting unlike the substrate's teacher", ge=0)
    final_cost: float = setting(0.0, "that weight once it has faded", ge=0)
    until: float = setting(0.6, "share of the budget at which it has faded", gt=0, le=1)
    partners: float = setting(0.0, "the chance that the teacher plays a seat itself", ge=0, le=1)

    @property
    def is_used(self) -> bool:
        return bool(self.cost or self.final_cost or self.partners)

    def weight(self, share_done: float) -> float:
        """Returns `cost` up to half of `until`, and then moves linearly to `final_cost`."""
        return linear_schedule(self.cost, self.final_cost, 2 * share_done / self.until - 1)
