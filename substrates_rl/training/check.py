"""`check`: tests a config's plug-ins against their contracts, on the real substrate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tree

from substrates_rl import plugins
from substrates_rl._util.seeding import seeded
from substrates_rl.algorithms.base import LossContext
from substrates_rl.algorithms.ppo import PPOBatch
from substrates_rl.algorithms.ppo_update import minibatch_inputs
from substrates_rl.config.schema import LEARNING_TABLES, Config, settled
from substrates_rl.errors import InputError
from substrates_rl.networks.custom_core import initial_leaves
from substrates_rl.networks.functional import taken
from substrates_rl.networks.network import Network, Outputs
from substrates_rl.plugins.trust import Trust
from substrates_rl.training.oversize import refuse_oversized
from substrates_rl.training.resolve import ResolvedConfig, resolve
from substrates_rl.training.trainer import Trainer

_TOLERANCE = 1e-4
_BATCH, _STEPS, _SEQUENCE, _DRAWS = 3, 16, 8, 50


def check(config: Config, trust: Trust = ()) -> list[str]:
    """Tests a config's plug-ins, with one short PPO update on the CPU.

    Args:
        config: The settings to test. PPO is used in place of an off-policy algorithm.
        trust: The user's files that stored co-players may import.

    Returns:
        A sentence for each check that passed.

    Raises:
        InputError: If the config cannot be trained, or a plug-in breaks its contract. The message
            names the plug-in and the rule.
        EncoderError: If the encoder does not fit its view, or returns the wrong shape or type.
        RunError: If the engine fails, or a loss is not finite.
    """
    small = settled(config).replace(
        workers=1,
        device="cpu",
        rollout={"envs": 2, "steps": _STEPS},
        # All algorithms share the contracts, and PPO's rollout tests the most.
        algorithm=config.algorithm if config.uses_ppo else "ppo",
        **{table: {} for table in LEARNING_TABLES if table != "ppo"},
        ppo=config.ppo.replace(sequence_length=_SEQUENCE, minibatches=2),
    )
    refuse_oversized(small)
    resolved = resolve(small, trust=trust)
    network, settings = resolved.network, resolved.config.network
    with seeded(0), torch.no_grad():
        for encoder, view in zip(network.modules.encoders, network.views.values(), strict=True):
            frames = torch.randint(view.vocabulary or 256, (_BATCH, *view.shape[1:], view.channels))
            _check_function(str(settings.encoder), encoder, [view.as_input(frames)])
        _check_core(settings.core, network)
    with Trainer(resolved) as trainer:
        weights = torch.from_numpy(trainer.parameters["weights"])
        # An untrained policy is nearly uniform, which would hide any mismatch.
        network.layout.views(weights)["policy.weight"].mul_(100)
        before = weights[:: resolved.dimensions.rows.shards].clone()
        trainer.update()
        gap = _log_probability_gap(trainer, before)
        others = [*_check_algorithm(resolved), *_check_league(trainer)]
    if not gap <= _TOLERANCE:
        raise InputError(
            f"with {settings.encoder} and {settings.core}, recomputed log-probabilities differ "
            f"from the collected ones by {gap:.2g}; a core must keep all its memory in its state."
        )
    return [
        "Shapes and types match the contracts.",
        "The encoder and the core are pure: no side effects, no randomness, independent rows.",
        "The core's state is reset at the start of each episode.",
        f"Recomputed log-probabilities equal the collected ones, within {gap:.0e}.",
        "An update runs, with finite losses.",
        *others,
    ]


@seeded(0)
def _check_algorithm(resolved: ResolvedConfig) -> list[str]:
    if not plugins.is_reference(name := resolved.config.algorithm):
        return []
    rule, network, shape = resolved.rule.ppo(), resolved.network, (_BATCH, _SEQUENCE, 2)
    features, actions = network.layout.shapes["policy.weight"]

    def loss(logits: torch.Tensor, value: torch.Tensor, x: torch.Tensor, *fields: Any) -> Any:
        outputs = Outputs(logits, value, [], x)
        return rule.loss(outputs, PPOBatch(*fields), LossContext(0, 1)).total.detach()

    outputs = [torch.randn(*shape, *size) for size in ([actions], [], [features])]
    batch = PPOBatch(
        torch.randint(actions, shape),
        -torch.rand(shape) - 1,
        torch.randn(shape),
        torch.randn(shape),
        torch.ones(shape),
        torch.randn(shape),
    )
    _check_function(name, loss, [*outputs, *batch], "agent")
    return ["The algorithm's loss is pure, and each agent's depends on its own steps alone."]


def _check_league(trainer: Trainer) -> list[str]:
    if not ((spec := trainer.resolved.league) and (pool := trainer.partners)):
        return []
    pool.grow(10**15, 1.0, ())  # As late in a run, so that the pool has every kind of partner.
    league, partners = spec.build(), pool.view().partners
    first, again = (
        [spec.draw(league, partners, np.random.default_rng(seed)) for seed in seeds]
        for seeds in (range(_DRAWS), reversed(range(_DRAWS)))
    )
    if first != again[::-1]:
        raise InputError(
            f"{spec.name} must draw the same partners for the same arguments. It must use only "
            "`generator` for random numbers, and keep nothing in itself from one draw to the next."
        )
    return ["The league's draws are valid, and depend on their arguments alone."]


def _check_core(name: str, network: Network) -> None:
    core = network.modules.core
    start, x = core.initial_state(), torch.randn(_BATCH, network.modules.core_inputs)

    def step(x: torch.Tensor, *leaves: torch.Tensor) -> Any:
        return core(x, tree.unflatten_as(start, list(leaves)))

    fresh = [leaf.expand(_BATCH, *leaf.shape).clone() for leaf in initial_leaves(core)]
    _, later = step(torch.randn_like(x), *(leaf.clone() for leaf in fresh))
    _check_function(name, step, [x, *tree.flatten(later)])
    if not _same([leaf[0] for leaf in fresh], initial_leaves(core)):
        raise InputError(
            f"{name} must give the same initial_state() each time, so that episodes start alike."
        )


def _check_function(
    name: str, function: Callable[..., Any], inputs: list[torch.Tensor], row: str = "row"
) -> None:
    def run(rows: slice = slice(None)) -> list[torch.Tensor]:
        with plugins.plugin_errors(name, f"run on a batch of {len(inputs[0][rows])}"):
            return tree.flatten(function(*(x[rows].clone() for x in inputs)))

    whole = run()
    if not all(leaf.isfinite().all() for leaf in whole):
        raise InputError(f"{name} must give finite numbers, but gave NaN or infinity.")
    if not _same(whole, run()):
        raise InputError(
            f"{name} must give the same result for the same input. It must draw no random numbers, "
            "and keep nothing in itself from one call to the next."
        )
    if not _same([leaf[:1] for leaf in whole], run(slice(1))):
        raise InputError(f"{name} must treat each {row} of a batch by itself, but it mixes {row}s.")


def _same(first: list[torch.Tensor], second: list[torch.Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(
        a.shape == b.shape and torch.allclose(a, b, _TOLERANCE, _TOLERANCE) for a, b in pairs
    )


@torch.no_grad()
def _log_probability_gap(trainer: Trainer, weights: torch.Tensor) -> float:
    network, agents = trainer.resolved.network, np.arange(len(weights))
    order = np.tile(np.arange(trainer.buffer.sequences), (len(agents), 1))
    batch = trainer.buffer.sequences_on().minibatch(agents, order)
    tiles = {key: torch.from_numpy(own) for key, own in trainer.tiles.items()}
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
