"""The `[teaching]` table: imitation of a scripted teacher, which fades as training goes on."""

from typing import ClassVar

from substrates_rl.config.schedule import Moment, Schedule, fading
from substrates_rl.config.settings import Settings, setting


class TeachingSettings(Settings):
    table: ClassVar[str] = "teaching"

    cost: float = setting(0.0, "weight of the loss for acting unlike the substrate's teacher", ge=0)
    final_cost: float = setting(0.0, "that weight once it has faded", ge=0)
    until: Moment = setting(0.6, "when it has faded: a share of the budget, steps or seconds")
    partners: float = setting(0.0, "the chance that the teacher plays a seat itself", ge=0, le=1)

    @property
    def is_used(self) -> bool:
        return bool(self.cost or self.final_cost or self.partners)

    @property
    def schedule(self) -> Schedule:
        return fading(self.cost, self.final_cost, self.until)
