"""Checks each update's metrics for missing rewards, entropy collapse and diverging values."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

_STEPS_WITHOUT_REWARD = 50_000
_COLLAPSED = 0.05  # As a fraction of the uniform policy's entropy.
_UPDATES_COLLAPSED = 3
_LONGEST_HORIZON = 10_000
_FRESH_VALUES = 10  # A margin for the values of an untrained critic.


class Health:
    """Produces warnings from a run's metrics. Each kind of warning is reported only once."""

    def __init__(
        self, actions: int, gamma: float, earlier: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        self._uniform = math.log(actions)
        self._horizon = 1 / max(1 - gamma, 1 / _LONGEST_HORIZON)
        self._largest_reward, self._episodes, self._collapsed = 0.0, 0, 0
        self._raised: set[str] = set()
        for line in earlier:
            self._note(line)

    def concerns(self, line: Mapping[str, Any], is_last: bool = False) -> list[str]:
        self._note(line)
        steps, found = line["agent_steps"], {}
        is_late = steps >= _STEPS_WITHOUT_REWARD or (is_last and self._episodes)
        if is_late and not self._largest_reward:
            found["reward"] = (
                f"no reward has been seen in {steps:,} agent steps, so there is nothing to learn "
                "from yet. Train for longer, or pay for the steps that lead to a reward, as with "
                "--reward novelty or --reward event_bonus."
            )
        if self._collapsed >= _UPDATES_COLLAPSED:
            found["entropy"] = (
                f"an agent's entropy has collapsed to {line['least_entropy']:.3f} (uniform play "
                f"has {self._uniform:.2f}) at {steps:,} agent steps, so it no longer explores. "
                "Raise --entropy-cost, or lower --learning-rate."
            )
        possible = self._largest_reward * self._horizon
        if line.get("largest_value", 0) > 2 * possible + _FRESH_VALUES:
            found["value"] = (
                f"values diverge: one is {line['largest_value']:.3g} at {steps:,} agent steps, "
                f"where the rewards so far allow {possible:.3g}. Lower --learning-rate or --gamma."
            )
        new = [text for kind, text in found.items() if kind not in self._raised]
        self._raised.update(found)
        return new

    def _note(self, line: Mapping[str, Any]) -> None:
        reward = line.get("largest_reward", abs(line["reward_per_step"]))
        self._largest_reward = max(self._largest_reward, reward)
        self._episodes += line["episodes"]
        has_collapsed = line.get("least_entropy", math.inf) < _COLLAPSED * self._uniform
        self._collapsed = self._collapsed + 1 if has_collapsed else 0
