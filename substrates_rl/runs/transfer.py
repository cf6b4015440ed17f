"""Decides whether trained agents can play another substrate, or a variant of their own."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from substrates_rl.adapters.adapter import TURNED_LAYER, Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.guard import CELLS, DERIVED
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError


def fitting_adapter(
    trained: Adapter, substrate: Substrate, label: str, roles: Sequence[str] | None = None
) -> Adapter:
    """Returns the adapter that shows `substrate` to agents that were trained with `trained`.

    Raises:
        InputError: If an observation is missing or has another shape, a label is new to the agents,
            or an action differs.
    """
    with misfits(label, _name(trained.substrate), substrate):
        check_keys(trained.keys, substrate)
        adapter = Adapter(substrate, trained.spec, roles, trained.legend)
        check_shapes({key: spec.shape for key, spec in trained.specs.items()}, adapter)
        check_actions(action_names(trained.substrate.action_set), substrate)
        if CELLS in trained.keys:
            if (home := trained.own_cell) != adapter.own_cell:
                raise InputError(f"its agents stand at {home} of CELLS, not {adapter.own_cell}.")
            adapter.check_labels()
    return adapter


@contextlib.contextmanager
def misfits(label: str, home: str, substrate: Substrate) -> Iterator[None]:
    """Says in an `InputError` which agents cannot play which game."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{label} was trained on {home} and cannot play {_name(substrate)}: {error}"
        ) from error


def check_keys(keys: Sequence[str], substrate: Substrate) -> None:
    for key in (key for key in keys if key not in (*DERIVED, TURNED_LAYER)):
        if key not in substrate.published_observations and key not in substrate.observation_specs:
            raise InputError(f"its agents observe {key}, which that game does not have.")


def check_shapes(shapes: Mapping[str, tuple[int, ...]], adapter: Adapter) -> None:
    for key, shape in shapes.items():
        if (found := adapter.specs[key].shape) != shape:
            raise InputError(f"its agents observe {key} with shape {shape}, not {found}.")


def check_actions(names: Sequence[str], substrate: Substrate) -> None:
    both = itertools.zip_longest(names, action_names(substrate.action_set), fillvalue="missing")
    for index, (old, new) in enumerate(both):
        if old != new:
            raise InputError(f"action {index} is {old} for its agents, and {new} in that game.")


def _name(substrate: Substrate) -> str:
    return f"a variant of {substrate.name}" if substrate.changes else substrate.name
