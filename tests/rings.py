"""Random histories, pushed through a replay that wraps around."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from substrates_rl.buffers.replay import FINAL, Replay, ReplayShape, ending_specs
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.specs import ArraySpec

AGENTS, ENVS = 2, 3
SEEN, STATE = {"seen": ArraySpec((), np.dtype(np.int64))}, [ArraySpec((), np.dtype(np.int64))]


class Step(NamedTuple):
    """Observations are numbered; an agent adds its own number to them, and to the rewards."""

    seen: int
    following: int
    first: bool
    ending: str | None
    playing: np.ndarray
    action: int
    log_prob: float
    reward: float


def history(steps, stream, base):
    found, seen, ending = [], base, "start"
    for _ in range(steps):
        if first := bool(ending):
            seen, playing = seen + AGENTS, stream.random(AGENTS) < 0.85
        ending = stream.choice([None, "terminated", "truncated"], p=[0.76, 0.12, 0.12])
        chance = np.log(stream.uniform(0.1, 1)), stream.normal()
        found.append(Step(seen, seen + AGENTS, first, ending, playing, stream.integers(3), *chance))
        seen += AGENTS
    return found


@st.composite
def rings(draw):
    """A replay, and all that each environment ever did."""
    length, burn_in = draw(st.integers(1, 6)), draw(st.integers(0, 5))
    slots = -(-burn_in // length) + draw(st.integers(2, 5))
    steps, rollouts = draw(st.integers(3, 20)), draw(st.integers(1, 6))
    stream = np.random.default_rng(draw(st.integers(0, 999)))
    histories = [history(steps * rollouts, stream, 1000 * env) for env in range(ENVS)]
    replay = Replay(ReplayShape(AGENTS, slots * length, ENVS, length, burn_in, SEEN, STATE))
    rollout = RolloutBuffer(AGENTS, steps, ENVS, 1, SEEN | ending_specs(SEEN), STATE)
    agents = np.arange(AGENTS)
    for index in range(steps * rollouts):
        for env, step in enumerate(past[index] for past in histories):
            fields = {"seen": step.seen + agents, FINAL + "seen": step.following + agents}
            fields |= {"last": bool(step.ending), "terminal": step.ending == "terminated"}
            fields |= {"reward": step.reward + agents, "state.0": -step.seen - agents}
            fields |= {
                name: getattr(step, name) for name in ("first", "playing", "action", "log_prob")
            }
            for name, values in fields.items():
                rollout[name][:, index % steps, env] = values
        if (index + 1) % steps == 0:
            replay.append(rollout)
    return replay, histories


def all_windows(replay):
    return replay.windows(
        np.arange(AGENTS), np.tile(np.arange(replay["priority"][0].size), (AGENTS, 1))
    )
