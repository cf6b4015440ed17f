"""`check`: tests a config's plug-ins against their contracts, on the real substrate."""

import numpy as np
import torch

from substrates_rl import plugins
from substrates_rl.algorithms.ppo_update import minibatch_inputs
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.networks.functional import taken
from substrates_rl.planning.admission import admit
from substrates_rl.planning.contracts import TOLERANCE
from substrates_rl.planning.oversize import refuse_oversized
from substrates_rl.planning.resolve import resolve
from substrates_rl.plugins.trust import Trust
from substrates_rl.training.trainer import Trainer

_ENVS, _STEPS, _SEQUENCE = 2, 16, 8


def check(config: Config, trust: Trust = ()) -> list[str]:
    """Tests a config's plug-ins, with one short update of its algorithm on the CPU.

    Args:
        config: The settings to test.
        trust: The user's files that stored co-players may import.

    Returns:
        A sentence for each check that passed.

    Raises:
        InputError: If the config cannot be trained, or a plug-in breaks its contract. The message
            names the plug-in and the rule.
        EncoderError: If the encoder does not fit its view, or returns the wrong shape or type.
        RunError: If the engine fails, or a loss is not finite.
    """
    refuse_oversized(config := config.replace(workers=1, device="cpu"))
    contracts = admit(resolved := resolve(config, trust=trust))
    resolved = resolve(_small(resolved.config, resolved.seating.agents), trust=trust)
    with Trainer(resolved) as trainer:
        on_policy = _update_on_policy(trainer) if resolved.config.uses_ppo else []
        if not resolved.config.uses_ppo:
            trainer.update()
    return [
        "Shapes and types match the contracts.",
        "The encoder and the core are pure: no side effects, no randomness, independent rows.",
        *on_policy,
        f"An update of {plugins.short_name(resolved.config.algorithm)} runs, with finite losses.",
        *contracts,
    ]


def _small(config: Config, agents: int) -> Config:
    if config.uses_ppo:
        sizes = {"sequence_length": _SEQUENCE, "minibatches": 2}
        return config.replace(rollout={"envs": _ENVS, "steps": _STEPS}, ppo=sizes)
    steps = config.replay.burn_in + 2 * config.replay.sequence_length
    replay = {"warmup_steps": 0, "learn_every": steps, "capacity": 2 * agents * _ENVS * steps}
    return config.replace(rollout={"envs": _ENVS, "steps": steps}, replay=replay)


def _update_on_policy(trainer: Trainer) -> list[str]:
    resolved, weights = trainer.resolved, torch.from_numpy(trainer.parameters["weights"])
    if not resolved.origin:  # An untrained policy is nearly uniform, which would hide a mismatch.
        resolved.network.layout.views(weights)["policy.weight"].mul_(100)
    before = weights[:: resolved.dimensions.rows.shards].clone()
    trainer.update()
    if not (gap := _log_probability_gap(trainer, before)) <= TOLERANCE:
        settings = resolved.config.network
        raise InputError(
            f"with {settings.encoder} and {settings.core}, recomputed log-probabilities differ "
            f"from the collected ones by {gap:.2g}; a core must keep all its memory in its state."
        )
    return [
        "The core's state is reset at the start of each episode.",
        f"Recomputed log-probabilities equal the collected ones, within {gap:.0e}.",
    ]


@torch.no_grad()
def _log_probability_gap(trainer: Trainer, weights: torch.Tensor) -> float:
    network, agents = trainer.resolved.network, np.arange(len(weights))
    order = np.tile(np.arange(trainer.buffer.sequences), (len(agents), 1))
    batch = trainer.buffer.sequences_on().minibatch(agents, order)
    tiles = {key: torch.from_numpy(x) for key, x in trainer.tiles.items()}
    # The state stored where an episode starts must not matter.
    starts = batch.fields["first"][:, 0]
    state = [
        leaf.masked_fill(starts.view(*starts.shape, *[1] * (leaf.ndim - 2)), 1)
        for leaf in batch.state
    ]
    logits = network.bind(network.layout.views(weights))(
        minibatch_inputs(network, batch, tiles), state
    ).logits
    recomputed = taken(logits.log_softmax(-1), batch.fields["action"])
    return float((recomputed - batch.fields["log_prob"])[batch.fields["playing"]].abs().max())
