"""`Config`, the settings of a training run, and its TOML form."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import tomli_w

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened, merge, nested
from substrates_rl._util.text_files import read_toml
from substrates_rl.config import game
from substrates_rl.config.dependent import idle_keys, without_keys
from substrates_rl.config.kept_copies import as_trained_with
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.overriding import overridden
from substrates_rl.config.recipes import over_recipe
from substrates_rl.config.relative_paths import with_files_beside
from substrates_rl.config.reward_list import in_plain_form, listed, options_by_term
from substrates_rl.config.schedule import Budget, Moment
from substrates_rl.config.sections import (
    CoPlayerSettings,
    DQNSettings,
    NetworkSettings,
    OffPolicySettings,
    PPOSettings,
    ReplaySettings,
    RolloutSettings,
    SACSettings,
    TD3Settings,
)
from substrates_rl.config.settings import (
    Count,
    Options,
    Plugin,
    Plugins,
    Settings,
    SubstrateName,
    Whole,
    Workers,
    setting,
)
from substrates_rl.config.sizes import check_ppo_sizes, check_replay_sizes
from substrates_rl.config.teaching import TeachingSettings
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.runs.migrations.configs import migrated_config

DEFAULT_STEPS = 1_000_000
# At the top of a run's config.toml.
PRIVILEGED_MARK = "# PRIVILEGED: this run's scores are not official.\n"
BOTS_MARK = "# TRAINED BESIDE OFFICIAL BOTS: this run's scores are not official.\n"
ALGORITHM_TABLES = {"ppo": ("ppo",), **{name: (name, "replay") for name in ("dqn", "sac", "td3")}}
LEARNING_TABLES = ("ppo", "replay", "dqn", "sac", "td3")


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _as_texts(paths: Any) -> Any:
    return list(map(_as_text, paths if isinstance(paths, list | tuple) else [paths]))


def _algorithm_name(name: str) -> str:
    return (
        name
        if plugins.is_reference(name)
        else plugins.canonical_name("algorithm", name, ALGORITHM_TABLES)
    )


def algorithm_tables(algorithm: Any) -> tuple[str, ...]:
    """Returns the learning tables of an algorithm, as it is given. A user's own has PPO's."""
    name = str(plugins.as_reference(algorithm))
    return (
        ("ppo",) if plugins.is_reference(name) else ALGORITHM_TABLES.get(name.strip().lower(), ())
    )


class Config(Settings):
    """The settings of a training run. It is immutable, and is validated when it is built.

    Tables may be given as dicts: `Config(substrate="coins", rollout={"envs": 4})`.
    docs/reference/config.md describes the fields.
    """

    substrate: SubstrateName = setting(
        "prisoners_dilemma_in_the_matrix__arena", "what to train on: a name, or FILE.py"
    )
    recipe: str | None = setting(None, "settings to start from: a recipe, auto, zoo or basic")
    roles: tuple[str, ...] | None = setting(None, "each player's role; left out, the default ones")
    substrate_options: game.SubstrateOptions = game.OPTIONS
    players: Count | None = game.PLAYERS
    map: game.MapText | None = game.MAP
    early_options: game.SubstrateOptions = setting(
        {}, "changes to the game's parameters early in training, such as easier ones"
    )
    early_share: Moment = setting(
        0.7, "when the early game ends: a share of the budget, steps or seconds"
    )
    algorithm: Annotated[Plugin, pydantic.AfterValidator(_algorithm_name)] = setting(
        "ppo", "the learning rule: ppo, dqn, sac, td3 or FILE.py:Class"
    )
    algorithm_options: Options = setting({}, "keyword arguments for your own algorithm")
    advantage: Plugin = setting("gae", "PPO's estimator: gae, alignment or FILE.py:Class")
    advantage_options: Options = setting({}, "keyword arguments for the estimator")
    league: Plugin | None = setting(
        None, "past, diverse, hardest or FILE.py:Class; left out, self-play"
    )
    league_options: Options = setting({}, "keyword arguments for the league")
    seed: Whole = setting(0, "the random seed of the whole run", ge=0, lt=2**63)
    steps: Count | None = setting(
        None, "total agent steps; 1M if seconds is left out too", le=10**11
    )
    seconds: float | None = setting(None, "total seconds of training", gt=0)
    schedule_steps: Count | None = setting(
        None, "schedules end at this agent step, if the budget is longer; a resume sets it"
    )
    schedule_seconds: float | None = setting(None, "as schedule_steps, in seconds", gt=0)
    workers: Workers = setting("auto", "processes; auto is one for each core")
    device: str = setting("cpu", "where networks learn: cpu, cuda or cuda:N")
    checkpoint_seconds: float = setting(60.0, "seconds between checkpoints", ge=0)
    keep_checkpoints: Count = setting(2, "how many of the newest checkpoints to keep")
    snapshot_steps: Count | None = setting(None, "agent steps between checkpoints that are kept")
    evaluate_steps: Count | None = setting(None, "agent steps between evaluations")
    evaluate_episodes: Count = setting(
        4, "episodes of each scenario in those evaluations", le=10_000
    )
    strangers: Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_texts)] = setting(
        (), "other runs beside which those evaluations are played; left out, self-play"
    )
    init_from: Annotated[str, pydantic.BeforeValidator(_as_text)] | None = setting(
        None, "a run, RUN@STEP or zoo:SUBSTRATE, whose weights to start from"
    )
    origin_cost: float = setting(0.0, "weight of the loss for acting unlike those agents", ge=0)
    origin_until: Moment = setting(1_000_000, "when that loss has faded")
    agents: Count | None = setting(
        None, "the population's size; left out, one for each seat", le=1024
    )
    reward: Plugin | Plugins | None = setting(
        None,
        "terms, applied in order: prosocial, inequity_aversion, reciprocity, event_bonus, novelty, "
        "roaming, approach, stock or FILE.py:Class; left out, the substrate's own",
    )
    reward_options: Options = setting({}, "keyword arguments; for several, under each term's name")
    observe_reward: bool = setting(False, "add REWARD to what agents observe")
    heads: Plugins = setting((), "mappo or FILE.py:Class: extra losses, learned rewards, a critic")
    head_options: dict[str, Options] = setting({}, "keyword arguments, under each head's name")
    count_events: bool = setting(True, "count the substrate's events in the metrics")
    measures: Plugins = setting((), "FILE.py:Class: your own measures of each episode")
    wandb: str | None = setting(None, "a Weights & Biases project to log to", min_length=1)
    out: Path | None = setting(None, "the run's folder; left out, a new one under runs/")

    observation: AdapterSpec = AdapterSpec()
    network: NetworkSettings = NetworkSettings()
    rollout: RolloutSettings = RolloutSettings()
    ppo: PPOSettings = PPOSettings()
    replay: ReplaySettings = ReplaySettings()
    dqn: DQNSettings = DQNSettings()
    sac: SACSettings = SACSettings()
    td3: TD3Settings = TD3Settings()
    co_players: CoPlayerSettings = CoPlayerSettings()
    teaching: TeachingSettings = TeachingSettings()

    def __init__(self, **values: Any) -> None:
        """Validates the settings.

        Args:
            **values: Fields by name. Counts may be strings such as "2M", and tables may be dicts.
                With `recipe`, they override that recipe's values.

        Raises:
            InputError: If a key is unknown, a value is invalid, or two values conflict.
        """
        given = {key: x.given() if isinstance(x, Settings) else x for key, x in values.items()}
        has_recipe = isinstance(values.get("recipe"), str)
        if has_recipe:
            values = over_recipe(given, Config.model_fields["substrate"].default)
        super().__init__(**(values := in_plain_form(migrated_config(values))))
        if has_recipe and (idle := self.idle_settings().keys() - flattened(given).keys()):
            super().__init__(**without_keys(values, idle))  # They go with what was switched off.

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a config from a TOML file.

        Args:
            path: The file. Plug-ins and runs that it names are looked for in its folder first. In
                a run's own `config.toml`, those that have changed since are the run's copies.

        Returns:
            The validated config.

        Raises:
            InputError: If the file cannot be read, describes a sweep, or is not a valid config.
        """
        return cls(**read_config_file(Path(path)))

    def replace(self, **changes: Any) -> Any:
        """Copies the config with some fields changed.

        Args:
            **changes: New values by field name. A dict changes only the keys that it names, and an
                empty one clears its table.

        Returns:
            The validated copy.

        Raises:
            InputError: If the copy is invalid, or `changes` names a recipe.
        """
        if changes.get("recipe"):
            raise InputError(
                "a recipe cannot replace a config's values; start from it, as in "
                f"Config(recipe={changes['recipe']!r})."
            )
        copy = Config(**overridden(self.given(), changes))
        # A setting that depends on one that is switched off goes with it.
        idle = copy.idle_settings().keys() - self.idle_settings().keys() - _keys_in(changes)
        return Config(**without_keys(copy.given(), idle)) if idle else copy

    def idle_settings(self) -> dict[str, str]:
        """Finds the settings that would have no effect, which a new run refuses.

        Returns:
            The reason for each, by its dotted key.
        """
        return idle_keys(self.model_dump(exclude_defaults=True))

    def as_dict(self) -> dict[str, Any]:
        """Converts the config to plain data.

        Returns:
            JSON-compatible values, without fields that are None and other algorithms' tables.
            `out` is omitted too, so that a stored config can start a new run.
        """
        return self.model_dump(
            mode="json", exclude_none=True, exclude={"out", *self.foreign_tables}
        )

    def as_toml(self) -> str:
        """Returns `as_dict()` as TOML text, which `load` can read from a file."""
        return tomli_w.dumps(self.as_dict(), multiline_strings=True)

    @property
    def learning(self) -> PPOSettings | OffPolicySettings:
        """The selected algorithm's table, such as `ppo`."""
        return getattr(self, algorithm_tables(self.algorithm)[0])

    @property
    def uses_ppo(self) -> bool:
        """Whether the algorithm is PPO, or a user's subclass of it."""
        return algorithm_tables(self.algorithm) == ("ppo",)

    @property
    def foreign_tables(self) -> list[str]:
        """The names of the learning tables that the selected algorithm does not use."""
        return [name for name in LEARNING_TABLES if name not in algorithm_tables(self.algorithm)]

    @property
    def step_budget(self) -> int | None:
        """The limit on agent steps: `steps`, None if only `seconds` is set, or else 1M."""
        return self.steps or (None if self.seconds else DEFAULT_STEPS)

    def share_done(self, line: Mapping[str, Any]) -> float:
        """Computes the fraction of the budget that a run has used.

        Args:
            line: One update's metrics, with `agent_steps` and `seconds`.

        Returns:
            The larger of the fractions of steps and of seconds. A run is finished at 1 or more.
        """
        limits = {"agent_steps": self.step_budget, "seconds": self.seconds}
        return max(line[key] / limit for key, limit in limits.items() if limit)

    @property
    def schedule_budget(self) -> Budget:
        """The agent steps and the seconds of which schedules take their shares."""
        both = (self.step_budget, self.schedule_steps), (self.seconds, self.schedule_seconds)
        limits: list[Any] = [min(filter(None, limits), default=None) for limits in both]
        return Budget(*limits)

    @property
    def reward_terms(self) -> list[tuple[str, dict[str, Any]]]:
        """Each of `reward` with its options."""
        options = options_by_term(self.reward, self.reward_options).values()
        return list(zip(listed(self.reward), options, strict=True))

    @pydantic.model_validator(mode="after")
    def _fill_n_steps(self) -> Self:
        """Fills in the algorithm's default `n_steps`, marked as unset so a resume ignores it."""
        if "n_steps" not in (given := self.replay.model_fields_set):
            n_steps = 1 if self.algorithm == "sac" else ReplaySettings().n_steps
            values = dict(self.replay) | {"n_steps": n_steps}
            vars(self)["replay"] = ReplaySettings.model_construct(set(given), **values)
        return self

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.league_options and not self.league:
            raise InputError("league_options needs a league, such as --league past.")
        if self.algorithm_options and not plugins.is_reference(self.algorithm):
            raise InputError(
                f"algorithm_options is for your own algorithm; {self.algorithm} has the table "
                f"[{self.algorithm}]."
            )
        heads = [plugins.short_name(name) if ":" in name else name.lower() for name in self.heads]
        for name in set(self.head_options) - set(heads):
            raise unknown_name("head in head_options:", name, heads, "Name it in `heads` too.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_owners(self) -> Self:
        for table in self.foreign_tables:
            if key := min(getattr(self, table).model_fields_set, default=None):
                owners = " or ".join(name for name, x in ALGORITHM_TABLES.items() if table in x)
                path = full_key(key, self.algorithm)
                fix = "Leave it out" if path.split(".")[0] in self.foreign_tables else f"Set {path}"
                raise InputError(
                    f"{table}.{key} belongs to {owners}, and the algorithm is {self.algorithm}. "
                    f"{fix}, or use --algorithm {owners}."
                )
        if self.teaching.is_used and not self.uses_ppo:
            raise InputError(f"[teaching] belongs to ppo; leave it out for {self.algorithm}.")
        if self.origin_cost and not self.uses_ppo:
            raise InputError(f"origin_cost belongs to ppo; leave it out for {self.algorithm}.")
        if self.heads and not self.uses_ppo:
            raise InputError(f"heads belong to ppo; leave them out for {self.algorithm}.")
        if (self.advantage.lower() != "gae" or self.advantage_options) and not self.uses_ppo:
            raise InputError(f"advantage belongs to ppo; leave it out for {self.algorithm}.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.uses_ppo:
            check_ppo_sizes(self.rollout, self.ppo)
        check_replay_sizes(self.rollout, self.replay, is_used=not self.uses_ppo)
        return self


_TABLES = Config.tables()


def _keys_in(values: Mapping[str, Any]) -> set[str]:
    plain = {key: x.given() if isinstance(x, Settings) else x for key, x in values.items()}
    return set(flattened(plain))


def tables_with(key: str) -> list[str]:
    """Returns the names of the learning tables that have a field `key`."""
    return [name for name in LEARNING_TABLES if key in _TABLES[name].model_fields]


def full_key(key: str, algorithm: Any) -> str:
    """Expands a short key: `learning_rate` is `dqn.learning_rate` under DQN. Keeps other keys."""
    preferred, tables = algorithm_tables(algorithm), tables_with(key)
    return next((f"{name}.{key}" for name in (*preferred, *tables) if name in tables), key)


def read_config_file(path: Path) -> dict[str, Any]:
    values = read_toml(path)
    if "sweep" in values:
        raise InputError(f"{path} has a [sweep] table; run it with `substrates-rl sweep`.")
    return with_files_beside(as_trained_with(values, path), path.parent)


def with_tables(values: Mapping[str, Any], algorithm: Any) -> dict[str, Any]:
    """Moves short keys, such as `learning_rate`, into the algorithm's table."""
    short = {key: path for key in values if (path := full_key(key, algorithm)) != key}
    rest = {key: value for key, value in values.items() if key not in short}
    return merge(rest, nested({path: values[key] for key, path in short.items()}))


def as_config(values: Config | Mapping[str, Any]) -> Config:
    """Builds a config from values that may have short keys."""
    if isinstance(values, Config):
        return values
    return Config(**with_tables(values, values.get("algorithm")))
