"""Counts the operations that a GPU would launch in a gradient step, on torch's `meta` device."""

import dataclasses
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import substrates_rl as srl
from benchmarks import measure
from benchmarks.speed.training import STANDARD_JOB
from substrates_rl._util.nesting import merge
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer

_ATEN = torch.ops.aten
_FREE = (_ATEN.empty, _ATEN.new_empty, _ATEN.empty_like, _ATEN._unsafe_view)
VARIANTS: dict[str, dict[str, Any]] = {
    "The standard job": {},
    "with `narrow` and `mingru`": {"network": {"encoder": "narrow", "core": "mingru"}},
}


@dataclasses.dataclass
class Count:
    gradient_steps: int
    launches: int = 0
    reads: int = 0  # Copies back to the CPU, each of which waits for the device.


class _Counting(TorchDispatchMode):
    """Meta tensors hold no values, so a copy from one gives zeros. Any other read fails."""

    def __init__(self, count: Count) -> None:
        super().__init__()
        self._count = count

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket
        if name is _ATEN.copy_ and args[1].is_meta and args[0].is_cpu:
            self._count.reads += 1
            return args[0]
        if name is _ATEN._to_copy and args[0].is_meta and str(kwargs.get("device")) == "cpu":
            self._count.reads += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        tensors = [
            leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor) and leaf.ndim
        ]
        if name is not _ATEN.copy_ and len({tensor.device for tensor in tensors}) > 1:
            raise RuntimeError(f"{func} has arguments on two devices.")
        result = func(*args, **kwargs)
        if not func.is_view and name not in _FREE:
            self._count.launches += any(getattr(x, "is_meta", False) for x in tree_leaves(result))
        return result


def standard_job(changes: dict[str, Any]) -> srl.Config:
    return srl.Config(**merge(srl.Config.load(STANDARD_JOB).as_dict(), changes))


def count_operations(config: srl.Config) -> Count:
    """Collects one rollout on the CPU, and learns from it on the meta device."""
    with Trainer(resolve(config.replace(workers=1))) as trainer:
        trainer.update()
        algorithm = trainer.algorithm
        update = algorithm.prepare(trainer.updates, trainer.agent_steps)
        assert update
        spec = algorithm.spec = algorithm.spec._replace(device="meta")
        rows = range(len(spec.rows))
        optimiser = StackedOptimiser(
            spec.network,
            trainer.parameters,
            spec.rows,
            rows,
            lambda: None,
            "meta",
            algorithm.uses_muon,
        )
        learner, count = algorithm.learner(optimiser, rows), Count(len(update.gradient_steps))
        with _Counting(count):
            learner.learn(trainer.tiles, update)
    return count


def main() -> None:
    rows = []
    for label, changes in VARIANTS.items():
        count = count_operations(standard_job(changes))
        rows.append([label, round(count.launches / count.gradient_steps), count.reads])
    measure.print_table(["Job", "Operations in a gradient step", "Reads in an update"], rows)


if __name__ == "__main__":
    main()
