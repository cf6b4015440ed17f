"""Policy objects as players: from a user's file or script, from an export, or out of a run."""

import dataclasses
import gc
import importlib.util
import inspect
import itertools
import sys
import types
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from substrates_rl import plugins
from substrates_rl._util.global_streams import GlobalStreams
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.legend import Legend
from substrates_rl.config.guard import CELLS
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine import upstream
from substrates_rl.engine.content import content_root
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.policy import Policy
from substrates_rl.plugins.importing import Redirect
from substrates_rl.runs import transfer
from substrates_rl.runs.marks import POLICY_FILE, Marks, export_marks, read_manifest

_SEARCH_DEPTH, _MOST_SEARCHED = 8, 2000  # Of the objects inside a wrapper, at each depth.


@dataclasses.dataclass(frozen=True)
class PolicyPopulation:
    """A population of policies trained elsewhere, with their roles and observations.

    Attributes:
        policies: The policies, by name.
        roles: The role or roles that each policy can fill, by name. With None, a run's or an
            export's agent keeps the role of its training, and any other policy fills any role.
        observation: An `AdapterSpec` or its fields. None selects what official scenarios show.
        substrate: The only substrate that they can play, and the default for scenarios. None
            allows any.
        cell_names: The legend of CELLS that they know, such as the `adapter.cell_names` of their
            training. None selects that of the game's default seats.
    """

    policies: Mapping[str, Policy]
    roles: Mapping[str, str | Collection[str]] | None = None
    observation: AdapterSpec | Mapping[str, Any] | None = None
    substrate: str | None = None
    cell_names: Sequence[str] | None = None


@dataclasses.dataclass(frozen=True)
class PolicyFile:
    reference: str  # An absolute `FILE.py:factory`.

    @property
    def substrate(self) -> str | None:
        """An export's own substrate, unless that is a file, which only the user may name."""
        path = plugins.split_reference(self.reference)[0]
        manifest = read_manifest(path) if path.name == POLICY_FILE else None
        name = manifest and manifest["substrate"]
        return name if name and not plugins.is_reference(name) else None


def call_factory(reference: str, substrate: Substrate) -> Any:
    """Runs the file anew, so that no state of its own lasts from one call to the next."""
    with GlobalStreams(0).active():  # So that every worker builds the same policies.
        factory = plugins.load_reference(reference, _melting_pot_imports(reference), again=True)
        if (isinstance(factory, Policy) and not isinstance(factory, type)) or isinstance(
            factory, PolicyPopulation | Mapping
        ):
            return factory
        if not callable(factory):
            raise InputError(f"{reference} must be a function or a class that makes the policies.")
        signature = inspect.signature(factory)
        arguments = {"substrate": substrate.name} if "substrate" in signature.parameters else {}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{reference} must take no arguments, or only one called `substrate` ({error}). "
                "Give the others defaults, or name a function that calls it."
            ) from None
        with plugins.plugin_errors(reference, "make its policies"):
            return factory(**arguments)


def marks_in(policy: Policy) -> list[Marks]:
    """Finds the marks of a run's or an export's agents, also inside a user's wrappers."""
    step = getattr(type(policy), "step", None)
    names, shared = getattr(step, "__code__", None), getattr(step, "__globals__", {})
    waiting = [policy, *map(shared.get, names.co_names if names else ())]
    found, seen = [], set()
    for _ in range(_SEARCH_DEPTH):
        inner: list[Any] = []
        for value in itertools.islice(waiting, _MOST_SEARCHED):
            if id(value) in seen or isinstance(value, type | types.ModuleType):
                continue
            seen.add(id(value))
            if marks := _direct_marks(value):
                found.append(marks)
            elif isinstance(value, types.FunctionType):
                inner += value.__closure__ or ()
            else:
                inner += filter(gc.is_tracked, gc.get_referents(value))
        waiting = inner
    return found


def names_by_role(
    source: PolicyPopulation, marks: Mapping[str, Sequence[Marks]], substrate: Substrate
) -> dict[str, list[str]]:
    trained = {
        name: {role for mark in found for role in mark.roles} for name, found in marks.items()
    }
    is_abroad = any(mark.substrate != substrate.name for found in marks.values() for mark in found)
    # Elsewhere, any agent fills a role for which none can have been trained.
    unfilled = substrate.valid_roles.difference(*trained.values()) if is_abroad else frozenset()
    roles = source.roles or {
        name: (known & substrate.valid_roles | unfilled) if known else substrate.valid_roles
        for name, known in trained.items()
    }
    by_role: dict[str, list[str]] = {}
    for name in sorted(roles):
        if name not in source.policies:
            raise unknown_name("policy", name, source.policies, "`roles` maps policies to roles.")
        if given := roles[name]:
            for role in substrate.check_roles([given] if isinstance(given, str) else sorted(given)):
                by_role.setdefault(role, []).append(name)
    return by_role


def adapter_for(
    source: PolicyPopulation,
    marks: Sequence[Marks],
    substrate: Substrate,
    roles: Sequence[str] | None,
) -> Adapter:
    """Builds the policies' adapter, and checks that the trained agents among them fit the game."""
    spec = AdapterSpec(**dict(source.observation or {}))
    adapter = Adapter(substrate, spec)
    legends = [mark.legend for mark in marks if mark.legend != Legend() and not mark.is_export]
    if adapter.legend != Legend():
        if any(legend != legends[0] for legend in legends):
            raise InputError("these agents know different labels; evaluate each run by itself.")
        legend = legends[0] if legends else adapter.legend
        if source.cell_names:
            legend = dataclasses.replace(legend, cell_names=tuple(source.cell_names), images={})
        adapter = Adapter(substrate, spec, roles, legend)
    for name, policy in source.policies.items():
        if agent := _direct_marks(policy):
            with transfer.misfits(name, agent.substrate, substrate):
                _check_fit(agent, adapter, roles)
            if agent.is_export and agent.substrate != substrate.name:
                warnings.warn(
                    f"an export that was trained on {agent.substrate} plays {substrate.name}.",
                    stacklevel=1,
                )
    if CELLS in adapter.keys:
        adapter.check_labels()
    return adapter


def _check_fit(agent: Marks, adapter: Adapter, roles: Sequence[str] | None) -> None:
    substrate = adapter.substrate
    transfer.check_keys(list(agent.shapes), substrate)
    shown = {key: shape for key, shape in agent.shapes.items() if key in adapter.keys}
    transfer.check_shapes(shown, adapter)
    transfer.check_actions(agent.action_names, substrate)
    if CELLS in agent.shapes and (agent.is_export or CELLS not in shown):
        from substrates_rl.adapters.relabelling import check_images  # It imports numba.

        from_pixels = Adapter(substrate, AdapterSpec(observe=(CELLS,)), roles)
        transfer.check_shapes({CELLS: agent.shapes[CELLS]}, from_pixels)
        check_images(from_pixels.atlas, agent.legend)


def _direct_marks(value: Any) -> Marks | None:
    if not hasattr(type(value), "initial_state"):
        return None
    marks = getattr(value, "__dict__", {}).get("marks")
    return marks if isinstance(marks, Marks) else export_marks(value)


def _melting_pot_imports(reference: str) -> Redirect:
    """Lets a policy's file import `meltingpot` where no working copy is installed."""
    path = plugins.split_reference(reference)[0]

    def redirect(name: str) -> str:
        if name.partition(".")[0] != "meltingpot" or "meltingpot" in sys.modules:
            return name
        if all(map(importlib.util.find_spec, ("meltingpot", "tensorflow"))):
            return name
        return upstream.redirect(upstream.tree_around(path) or content_root(), str(path))(name)

    return redirect
