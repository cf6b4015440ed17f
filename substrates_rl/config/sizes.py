"""Checks that a rollout divides evenly into sequences and gradient steps."""

from substrates_rl.config.sections import PPOSettings, ReplaySettings, RolloutSettings
from substrates_rl.errors import InputError


def check_replay_sizes(rollout: RolloutSettings, replay: ReplaySettings, is_used: bool) -> None:
    steps = rollout.envs * rollout.steps
    if is_used and steps % replay.learn_every:
        raise InputError(
            f"replay.learn_every = {replay.learn_every} must divide each agent's {steps} steps "
            "in an update (rollout.envs × rollout.steps); the nearest that work: "
            f"{_nearest_divisors(steps, replay.learn_every)}."
        )
    if replay.estimator == "n_step" and replay.n_steps > replay.sequence_length:
        raise InputError(
            f"replay.n_steps = {replay.n_steps} cannot exceed replay.sequence_length = "
            f"{replay.sequence_length}, where a target ends. Lower n_steps or raise "
            "sequence_length."
        )


def check_ppo_sizes(rollout: RolloutSettings, ppo: PPOSettings) -> None:
    steps, length = rollout.steps, ppo.sequence_length
    if steps % length:
        raise InputError(
            f"ppo.sequence_length = {length} must divide rollout.steps = {steps}; "
            f"the nearest that work: {_nearest_divisors(steps, length)}, or rollout.steps = "
            f"{_nearest_multiples(length, steps)}."
        )
    sequences, minibatches = steps // length * rollout.envs, ppo.minibatches
    if sequences % minibatches:
        raise InputError(
            f"ppo.minibatches = {minibatches} must divide each agent's {sequences} sequences "
            "(rollout.envs × rollout.steps / ppo.sequence_length); the nearest that work: "
            f"{_nearest_divisors(sequences, minibatches)}."
        )


def _nearest_divisors(total: int, wanted: int) -> str:
    low = [n for n in range(1, int(total**0.5) + 1) if total % n == 0]
    divisors = sorted({*low, *(total // n for n in low)})
    nearest = [n for n in divisors if n < wanted][-1:] + [n for n in divisors if n > wanted][:1]
    return " or ".join(map(str, nearest))


def _nearest_multiples(unit: int, wanted: int) -> str:
    below = wanted // unit * unit
    return " or ".join(str(n) for n in (below, below + unit) if n)
