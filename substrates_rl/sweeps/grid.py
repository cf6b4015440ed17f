"""Reads a sweep file, and expands it into trials."""

import dataclasses
import hashlib
import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

import pydantic

from substrates_rl._util.nesting import flattened, nested
from substrates_rl._util.text_files import read_toml
from substrates_rl.config.overriding import layered
from substrates_rl.config.relative_paths import with_files_beside
from substrates_rl.config.schema import Config, full_key, tables_with
from substrates_rl.config.settings import Count, Settings, Whole, setting
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.plugins.identity import digest, sources_of
from substrates_rl.plugins.references import as_text, with_parent, without_folder
from substrates_rl.runs.migrations.configs import RETIRED_KEYS

MOST_TRIALS = 20_000


class SweepSettings(Settings):
    table = "sweep"

    grid: dict[str, Any] = setting({}, "a list of values for each config key; all combinations run")
    variants: dict[str, dict[str, Any]] = setting({}, "named sets of values that go together")
    scenarios: tuple[str, ...] = setting(("self_play",), "where each trained population is scored")
    episodes: Count = setting(20, "of each scenario", le=1_000_000)
    evaluation_seed: Whole = setting(0, "shared by all trials, so all play the same episodes", ge=0)

    @pydantic.field_validator("scenarios", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names


@dataclasses.dataclass(frozen=True)
class Trial:
    number: int
    variant: str | None
    values: dict[str, Any]  # Its point of the grid, by dotted key.
    config: Config
    has_namesake: bool = False  # An earlier trial differs only in the folders of its files.
    given: dict[str, Any] = dataclasses.field(default_factory=dict)  # All that makes its config.

    @property
    def label(self) -> str:
        shown = with_parent if self.has_namesake else as_text
        parts = [f"{key.rpartition('.')[2]}={shown(x)}" for key, x in self.values.items()]
        return ", ".join([self.variant, *parts] if self.variant else parts) or "base"

    @property
    def name(self) -> str:
        """The name of its folder, which does not change when the grid gets more values."""
        point = {key: without_folder(value) for key, value in self.values.items()}
        if self.has_namesake:
            point["files"] = sorted(map(digest, sources_of(self.values).values()))
        suffix = hashlib.sha256(json.dumps([self.variant, point], sort_keys=True).encode())
        slug = re.sub(r"[^A-Za-z0-9.=_]+", "-", self.label).strip(".-")[-100:]
        return f"{slug}-{suffix.hexdigest()[:8]}"


def read_sweep(path: Path) -> tuple[SweepSettings, list[Trial]]:
    base = with_files_beside(read_toml(path), path.parent)
    if not isinstance(table := base.pop("sweep", None), dict):
        raise InputError(
            f"{path} has no [sweep] table. Add one, such as [sweep.grid] with seed = [0, 1, 2]."
        )
    settings = SweepSettings(**table)
    beside = [path.parent / name for name in settings.scenarios]
    names = [
        str(file.absolute()) if file.is_file() else name
        for name, file in zip(settings.scenarios, beside, strict=True)
    ]
    return settings.replace(scenarios=names), expand(base, settings)


def expand(base: dict[str, Any], settings: SweepSettings) -> list[Trial]:
    """Lists the trials. Seeds vary slowest, so an unfinished sweep already has every variant."""
    axes = _by_full_key(settings.grid)
    axes = dict(sorted(axes.items(), key=lambda axis: axis[0] != "seed"))
    variants = {name: _by_full_key(values) for name, values in settings.variants.items()}
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"sweep.grid: {key} must be a list of values, as in {key} = [1, 2].")
    sizes = [len(values) for values in (*axes.values(), variants) if values]
    if (size := math.prod(sizes)) > MOST_TRIALS:
        raise InputError(
            f"this grid has {size:,} trials ({' × '.join(map(str, sizes))}), and the limit is "
            f"{MOST_TRIALS:,}. Take fewer values, or link some of them in [sweep.variants]."
        )
    trials: dict[str, Trial] = {}
    names: set[str] = set()
    for *values, variant in itertools.product(*axes.values(), variants or [None]):
        point, linked = dict(zip(axes, values, strict=True)), variants.get(variant or "", {})
        algorithm = (base | linked | point).get("algorithm")
        point, linked = _routed(point, algorithm), _routed(linked, algorithm)
        if both := point.keys() & linked.keys():
            raise InputError(
                f"both sweep.grid and the variant {variant!r} set {min(both)}; keep one."
            )
        trial = Trial(len(trials), variant, point, Config())
        trial = dataclasses.replace(trial, has_namesake=trial.name in names)
        names.add(trial.name)
        try:
            given = layered(base, nested(linked | point))
            trial = dataclasses.replace(trial, config=Config(**given), given=given)
        except InputError as error:
            raise type(error)(f"trial {trial.number} ({trial.label}): {error}") from None
        if (twin := trials.setdefault(trial.config.model_dump_json(), trial)) is not trial:
            raise InputError(
                f"the trials ({twin.label}) and ({trial.label}) are the same; drop one."
            )
    return list(trials.values())


def _routed(values: dict[str, Any], algorithm: Any) -> dict[str, Any]:
    paths = [full_key(key, algorithm) for key in values]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"the sweep sets {twice[0]} twice; keep one.")
    return dict(zip(paths, values.values(), strict=True))


def _by_full_key(values: dict[str, Any]) -> dict[str, Any]:
    """Expands short keys, such as `epochs` to `ppo.epochs`, unless several tables have them."""
    paths = [path for path in Config.key_paths() if path not in {*Config.tables(), "out"}]
    known = {key.rpartition(".")[2]: key for key in RETIRED_KEYS} | {k: k for k in RETIRED_KEYS}
    known |= {path.rpartition(".")[2]: path for path in paths[::-1]} | {p: p for p in paths}
    known |= {key: key for key in known if len(tables_with(key)) > 1}
    result = {}
    for key, value in flattened(values).items():
        table, dot, option = key.partition("_options.")
        if dot and f"{table}_options" in known:
            known[key] = f"{known[f'{table}_options']}.{option}"
        if key not in known:
            raise unknown_name("key to sweep over:", key, paths)
        if known[key] in result:
            raise InputError(f"the sweep sets {known[key]} twice; keep one.")
        result[known[key]] = value
    return result
