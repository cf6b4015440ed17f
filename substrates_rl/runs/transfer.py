"""Decides whether trained agents can play another substrate, or a variant of their own."""

import itertools
from collections.abc import Mapping

from substrates_rl.adapters.adapter import TURNED_LAYER, Adapter
from substrates_rl.config.guard import CELLS, DERIVED
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError


def fitting_adapter(trained: Adapter, substrate: Substrate, label: str) -> Adapter:
    """Returns the adapter that shows `substrate` to agents that were trained with `trained`.

    Raises:
        InputError: If an observation is missing or has another shape, or an action differs.
    """

    def misfit(reason: str) -> InputError:
        return InputError(
            f"{label} was trained on {_name(trained.substrate)} and cannot play "
            f"{_name(substrate)}: {reason}."
        )

    for key in (own for own in trained.keys if own not in (*DERIVED, TURNED_LAYER)):
        if key not in substrate.published_observations and key not in substrate.observation_specs:
            raise misfit(f"its agents observe {key}, which that game does not have")
    try:
        adapter = Adapter(substrate, trained.spec)
    except InputError as error:
        raise misfit(str(error).rstrip(".")) from error
    for key, spec in trained.specs.items():
        if (shape := adapter.specs[key].shape) != spec.shape:
            raise misfit(f"its agents observe {key} with shape {spec.shape}, not {shape}")
    if (ours := trained.layers) and (theirs := adapter.layers):
        legends = [(own.layer_names, own.sprite_names) for own in (ours, theirs)]
        if legends[0] != legends[1]:
            raise misfit("the ids in LAYER stand for other sprites")
    if CELLS in trained.keys and trained.cell_names != adapter.cell_names:
        raise misfit("the labels in CELLS stand for other sprites")
    both = (map(_action_name, own.action_set) for own in (trained.substrate, substrate))
    for index, (old, new) in enumerate(itertools.zip_longest(*both, fillvalue="missing")):
        if old != new:
            raise misfit(f"action {index} is {old} for its agents, and {new} in that game")
    return adapter


def _name(substrate: Substrate) -> str:
    return f"a variant of {substrate.name}" if substrate.changes else substrate.name


def _action_name(controls: Mapping[str, int]) -> str:
    return "+".join(f"{name}={x}" for name, x in sorted(controls.items()) if x) or "no-op"
