"""Tiny substrates whose right answers are known."""

import numpy as np

from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.substrate import Substrate
from substrates_rl.planning.resolve import resolve
from substrates_rl.specs import ArraySpec
from substrates_rl.training.trainer import Trainer
from tests.helpers import tiny_config


class ProbeLevel(Level):
    """Observations are an INVENTORY of three numbers."""

    length = 5
    ending = Outcome.TERMINATED

    def __init__(self, seats):
        self.seats = seats

    def reset(self, seed):
        self.time = 0
        self.random = np.random.default_rng(seed)
        self.tag = seed % 10_000
        self.cues = self.random.integers(2, size=self.seats)
        self.rewards = np.zeros(self.seats)

    def step(self, actions):
        self.rewards = np.zeros(self.seats) + self.reward(np.asarray(actions))
        self.time += 1
        return self.ending if self.time == self.length else Outcome.RUNNING

    def observe(self, key, seat):
        return np.array(self.show(seat), float)

    def observation_specs(self):
        return {"INVENTORY": ArraySpec((3,), np.dtype(float))}


class Counter(ProbeLevel):
    """Shows the time, the episode and the seat, and pays the seat's number times its action."""

    length = 11

    def show(self, seat):
        return self.time, self.tag, seat

    def reward(self, actions):
        return np.arange(self.seats) * actions


class EndlessPay(ProbeLevel):
    """Pays 1 a step until a time limit. The first observation is unlike all later ones."""

    ending = Outcome.TRUNCATED

    def show(self, seat):
        return self.time == 0, self.time > 0, 0

    def reward(self, actions):
        return float(self.time > 0)


class Countdown(ProbeLevel):
    """Pays 1 a step for three steps, and shows which step it is."""

    length = 3

    def show(self, seat):
        return np.arange(3) == self.time

    def reward(self, actions):
        return 1.0


class DelayedRecall(ProbeLevel):
    """Shows a cue, and pays for repeating it four steps later.

    Action 1 is fined on the step before, so the previous action is no way to carry the cue.
    """

    def show(self, seat):
        return (self.time == 0) * (2 * self.cues[seat] - 1), self.time == 3, self.time == 4

    def reward(self, actions):
        return (self.time == 4) * (actions == self.cues) - 2.0 * (self.time == 3) * actions


class PrisonersDilemma(ProbeLevel):
    """Sixteen rounds, in which action 1 defects. It shows the start, and the last moves."""

    length = 16
    ending = Outcome.TRUNCATED
    PAYOFFS = np.array([[1.0, -1.0], [2.0, 0.0]])  # [own, other's]

    def reset(self, seed):
        super().reset(seed)
        self.signs = np.zeros(2)

    def show(self, seat):
        return self.time == 0, self.signs[seat], self.signs[1 - seat]

    def reward(self, actions):
        self.signs = 1 - 2 * actions
        return self.PAYOFFS[actions, actions[::-1]]


class Probe(Substrate):
    name = "probe"
    action_set = ({"press": 0}, {"press": 1})

    def __init__(self, kind, roles=("default", "default")):
        self.kind = kind
        self.default_roles = tuple(roles)
        self.valid_roles = frozenset(roles)

    def level(self, roles, sprite_size=8):
        return self.kind(len(roles))


def probe_trainer(kind, roles=("default", "default"), network=(), **changes):
    config = tiny_config(network={"mlp": [32], "core_size": 32, **dict(network)}, **changes)
    return Trainer(resolve(config, Probe(kind, roles)))
