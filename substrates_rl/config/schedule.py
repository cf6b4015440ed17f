"""The one way to say "over time": moments in a run, and values that move linearly until one."""

import contextlib
import dataclasses
from typing import Annotated, Any, NamedTuple

import pydantic

from substrates_rl.config.settings import parse_count


class Progress(NamedTuple):
    agent_steps: int = 0
    seconds: float = 0.0
    share: float = 0.0  # Of the budget.

    def towards(self, moment: float | str) -> float:
        """Goes from 0 at the start of the run to 1 at `moment`, and on beyond it."""
        if isinstance(moment, str):
            return self.seconds / float(moment.removesuffix("s"))
        return self.share / moment if moment <= 1 else self.agent_steps / moment


class Budget(NamedTuple):
    """A run's limits. Whichever is reached first ends it."""

    agent_steps: int | None = None
    seconds: float | None = None

    def progress(self, agent_steps: int, seconds: float = 0.0) -> Progress:
        used = zip((agent_steps, seconds), self, strict=True)
        share = max((amount / limit for amount, limit in used if limit), default=0.0)
        return Progress(agent_steps, seconds, min(1.0, share))


def parse_moment(value: Any) -> float | str:
    """Returns a share of the budget up to 1, a number of agent steps, or seconds as in "90s"."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, str) and value.strip().lower().endswith("s"):
            if 0 < (seconds := float(value.strip()[:-1])) < float("inf"):
                return f"{seconds:.10g}s"
        elif 0 < (number := float(parse_count(value))) <= 1:
            return number
        elif number == int(number) > 1:
            return int(number)
    raise ValueError('should be a share of the budget such as 0.5, steps such as "2M", or "90s"')


def parse_steps(value: Any) -> float | str:
    """In a key that is named for steps, the whole number 1 is the first update, unlike 1.0."""
    return 2 if str(value).strip() == "1" else parse_moment(value)


Moment = Annotated[int | float | str, pydantic.BeforeValidator(parse_moment)]
Steps = Annotated[int | float | str, pydantic.BeforeValidator(parse_steps)]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Keeps `initial` for the share `hold` of the way to `end`, then moves linearly to `final`."""

    initial: float
    final: float
    end: float | str = 1.0
    hold: float = 0.0

    def at(self, progress: Progress) -> float:
        done = min(1, max(0, (progress.towards(self.end) - self.hold) / (1 - self.hold)))
        return self.final * done + self.initial * (1 - done)


def fading(initial: float, final: float, until: float | str) -> Schedule:
    """The schedule of an aid, which is whole for the first half of its time."""
    return Schedule(initial, final, until, hold=0.5)
