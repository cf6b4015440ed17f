"""The released import path of `substrates_rl.algorithms.off_policy.multistep`."""

from substrates_rl.algorithms.off_policy.multistep import (
    n_step_return,
    retrace,
    soft_n_step_return,
    with_entropy,
)

__all__ = ["n_step_return", "retrace", "soft_n_step_return", "with_entropy"]
