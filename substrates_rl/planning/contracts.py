"""Tests plug-ins against their contracts, on made-up inputs. Every new run begins with this."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tree
from torch import nn

from substrates_rl import plugins
from substrates_rl._util.seeding import seeded
from substrates_rl.algorithms.base import LossContext
from substrates_rl.algorithms.ppo import PPOBatch
from substrates_rl.config.schedule import Progress
from substrates_rl.errors import InputError
from substrates_rl.leagues.pool import PartnerPool
from substrates_rl.networks.custom_core import initial_leaves
from substrates_rl.networks.network import Network, Outputs
from substrates_rl.planning.resolve import ResolvedConfig
from substrates_rl.runtime.threads import one_thread

TOLERANCE = 1e-4
_BATCH, _SEQUENCE, _DRAWS = 3, 8, 50


@one_thread()
@seeded(0)
@torch.no_grad()
def check_contracts(resolved: ResolvedConfig) -> list[str]:
    """Returns a sentence for each contract that holds, beyond the encoder's and the core's.

    Raises:
        InputError: If a plug-in breaks its contract. The message names the plug-in and the rule.
    """
    network, settings = resolved.network, resolved.config.network
    for encoder, view in zip(network.modules.encoders, network.views.values(), strict=True):
        if plugins.is_reference(name := str(settings.encoder)):
            frames = torch.randint(view.vocabulary or 256, (_BATCH, *view.shape[1:], view.channels))
            _check_module(name, encoder, lambda module, x: module(x), [view.as_input(frames)])
    if plugins.is_reference(settings.core):
        _check_core(settings.core, network)
    _check_heads(network)
    return [*_check_algorithm(resolved), *_check_league(resolved)]


def _check_core(name: str, network: Network) -> None:
    core = network.modules.core
    start, x = core.initial_state(), torch.randn(_BATCH, network.modules.core_inputs)

    def step(module: nn.Module, x: torch.Tensor, *leaves: torch.Tensor) -> Any:
        return module(x, tree.unflatten_as(start, list(leaves)))

    fresh = [leaf.expand(_BATCH, *leaf.shape).clone() for leaf in initial_leaves(core)]
    _, later = step(copy.deepcopy(core), torch.randn_like(x), *(leaf.clone() for leaf in fresh))
    _check_module(name, core, step, [x, *tree.flatten(later)])
    if not _same([leaf[0] for leaf in fresh], initial_leaves(core)):
        raise InputError(
            f"{name} must give the same initial_state() each time, so that episodes start alike."
        )


def _check_heads(network: Network) -> None:
    """A head may draw noise and mix steps, so only its mode matters."""
    heads = network.modules.heads
    fields = {
        name: torch.from_numpy(np.random.rand(1, _SEQUENCE, _BATCH, *shape).astype(dtype))
        for name, (shape, dtype) in heads.specs.items()
    } | {"last": torch.zeros(1, _SEQUENCE, _BATCH, dtype=torch.bool)}
    for short, name in heads.names.items():

        def run(stack: Any, short: str = short) -> Any:
            methods = [x for x in ("loss", "reward", "value") if short in stack.defining(x)]
            return [stack.call(method, {}, fields)[short] for method in methods]

        if plugins.is_reference(name):
            _refuse_modes(name, heads, run, lambda stack, short=short: stack[short])


def _check_algorithm(resolved: ResolvedConfig) -> list[str]:
    if not plugins.is_reference(name := resolved.config.algorithm):
        return []
    rule, network, shape = resolved.rule.ppo(), resolved.network, (_BATCH, _SEQUENCE, 2)
    features, actions = network.layout.shapes["policy.weight"]

    @torch.enable_grad()
    def loss(logits: torch.Tensor, value: torch.Tensor, x: torch.Tensor, *fields: Any) -> Any:
        outputs = Outputs(logits.requires_grad_(), value.requires_grad_(), [], x.requires_grad_())
        total = getattr(rule.loss(outputs, PPOBatch(*fields), LossContext(0, 1)), "total", None)
        is_valid = isinstance(total, torch.Tensor) and total.shape == value.shape
        return total.detach() if total is not None and is_valid else []  # The learner explains.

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


def _check_league(resolved: ResolvedConfig) -> list[str]:
    if not (spec := resolved.league):
        return []
    pool = PartnerPool(spec, resolved.config.seed)
    pool.grow(
        Progress(10**15, 1e15, 1.0), ()
    )  # As late in a run, so that the pool has every kind of partner.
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


def _check_module(
    name: str, module: nn.Module, call: Callable[..., Any], inputs: list[torch.Tensor]
) -> None:
    trial = copy.deepcopy(module)  # One that breaks the contract may change as it runs.
    _check_function(name, lambda *x: call(trial, *x), inputs)
    _refuse_modes(name, module, lambda mode: call(mode, *(x.clone() for x in inputs)))


def _refuse_modes(
    name: str,
    module: nn.Module,
    run: Callable[[Any], Any],
    part: Callable[..., nn.Module] = lambda module: module,
) -> None:
    """Plug-ins run in `eval()` mode, in which the layers that depend on the mode do nothing."""
    modes = [copy.deepcopy(module), copy.deepcopy(module)]
    layers = [type(x).__name__ for x in part(modes[1]).train().modules() if _depends_on_mode(x)]
    results = []
    for mode in modes if not layers else ():
        with seeded(0), plugins.plugin_errors(name, "run in train() mode"):
            results.append(tree.flatten(run(mode)))
    if layers or not _same(*results):
        what = f"has {layers[0]}, which" if layers else "computes something in train() mode that"
        raise InputError(
            f"{name} {what} would never take effect: modules always run in eval() mode, so that "
            "learning can recompute what an agent did. Leave it out; LayerNorm and GroupNorm work. "
            "For a part that is meant to be frozen, override train() to keep it in eval() mode."
        )


def _depends_on_mode(layer: nn.Module) -> bool:
    is_dropout = isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0
    return layer.training and (is_dropout or getattr(layer, "track_running_stats", False))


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
    return all(a.shape == b.shape and torch.allclose(a, b, TOLERANCE, TOLERANCE) for a, b in pairs)
