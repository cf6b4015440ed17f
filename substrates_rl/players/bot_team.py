"""Official bots as teams: all seats that use one model, puppets too, step in one call."""

import functools
import inspect
import random
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scenarios.bots.model import BotModel
from scenarios.bots.saved_model import MODEL_FILE
from scenarios.spec import NOOP, RANDOM, Scenario, ScenarioError
from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl._util.wording import shown
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine import upstream
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.bot_files import HOW_TO_GET_BOTS
from substrates_rl.players.bot_views import BotViews
from substrates_rl.players.episodes import Episodes, Players, Seat
from substrates_rl.players.sources import PlayerSource

_MOST_MODELS = 32  # Kept loaded; a run over all scenarios would otherwise hold all 177.


class BotLibrary:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._configs = upstream.import_upstream(content_root(), "configs.bots").BOT_CONFIGS
        self._teams: dict[tuple[str, str, Substrate], BotTeam] = {}
        self._hashes: dict[str, str] = {}

    def player_source(self, name: str, substrate: Substrate) -> PlayerSource:
        if name not in self._configs:
            hint = "A background is random, noop, an official bot, run:FOLDER or zoo:SUBSTRATE."
            raise unknown_name("bot", name, [*self._configs, RANDOM, NOOP], hint)
        config = self._configs[name]
        is_users = plugins.is_reference(substrate.name)
        if config.substrate != substrate.name and not is_users:
            raise InputError(f"the bot {name} plays {config.substrate}, not {substrate.name}.")
        model = _model_name(config)
        team = self._teams.pop(key := (model, config.substrate, substrate), None)
        loaded = team.model if team else self._load(model)
        if (is_users or substrate.changes.edits_objects) and (
            misfit := _misfit(config, loaded.inputs, substrate)
        ):
            raise InputError(f"the bot {name} cannot play {shown(substrate.name)}: {misfit}.")
        home = load_substrate(config.substrate)
        team = team or BotTeam(loaded, self._configs, substrate, home)
        self._teams[key] = team
        if len(self._teams) > _MOST_MODELS:
            del self._teams[next(iter(self._teams))]
        return PlayerSource(name, {role: [name] for role in sorted(config.roles)}, team)

    def describe(self, scenarios: Sequence[Scenario]) -> dict[str, Any] | None:
        """Returns the bots' folder, and the sha256 of each model that these scenarios use."""
        entries = [e for s in scenarios for role in s.background_roles for e in s.background[role]]
        bots = [entry for entry in entries if isinstance(entry, str) and entry in self._configs]
        models = {
            name: self._hashes[name]
            for name in sorted({_model_name(self._configs[b]) for b in bots})
        }
        return {"folder": str(self._folder), "models": models} if models else None

    def files(self) -> list[Path]:
        return [self._folder / model / MODEL_FILE for model in self._hashes if self._folder]

    def _load(self, model: str) -> BotModel:
        if self._folder is None:
            raise ScenarioError(f"the official bots are missing. {HOW_TO_GET_BOTS}")
        folder = files.shipped(self._folder / model)
        if not (folder / MODEL_FILE).is_file():
            raise ScenarioError(
                f"the model {model} is missing from the bots in {self._folder}. {HOW_TO_GET_BOTS}"
            )
        loaded = BotModel(folder)
        self._hashes[model] = loaded.sha256
        return loaded


def _model_name(config: Any) -> str:
    return "/".join(Path(config.model_path).parts[-2:])


def _misfit(config: Any, model_inputs: Collection[str], substrate: Substrate) -> str | None:
    """Says what keeps the bot with this config from playing `substrate`, if anything does."""
    home = load_substrate(config.substrate)
    needed, found = _actions(home), _actions(substrate)
    for number, action in enumerate(needed):
        if found[number : number + 1] != [action]:
            return f"its action {number} must be {action or 'no-op'}, as in {home.name}"
    puppeteer = _puppeteer_text(config)
    for key in sorted(home.published_observations - {"WORLD.RGB"}):
        if key in model_inputs or key in puppeteer:
            if key not in substrate.observation_specs:
                return f"it needs the observation {key}, as in {home.name}"
            shape, other = home.observation_spec(key).shape, substrate.observation_specs[key].shape
            if shape != other:
                return f"it needs {key} of shape {shape}, as in {home.name}, not {other}"
    if (cell := _own_cell(home)) != (other_cell := _own_cell(substrate)):
        return (
            f"it must be at row and column {cell} of its view, as in {home.name}, not {other_cell}"
        )
    return None


def _actions(substrate: Substrate) -> list[dict[str, int]]:
    return [{name: x for name, x in action.items() if x} for action in substrate.action_set]


def _puppeteer_text(config: Any) -> str:
    """Returns text that names every observation that the bot's puppeteer reads."""
    if not config.puppeteer_builder:
        return ""
    puppeteer = config.puppeteer_builder()
    module = sys.modules[type(puppeteer).__module__]
    imported = [
        x for x in vars(module).values() if getattr(x, "__package__", "") == module.__package__
    ]
    return "".join(map(inspect.getsource, [module, *imported])) + repr(vars(puppeteer))


@functools.lru_cache(16)
def _own_cell(substrate: Substrate) -> tuple[int, int] | None:
    level = substrate.level(substrate.probe_roles)
    level.reset(0)
    return level.own_cell()


class BotTeam:
    sprite_size = FULL_SPRITE_SIZE

    def __init__(
        self,
        model: BotModel,
        configs: Mapping[str, Any],
        substrate: Substrate,
        home: Substrate | None = None,
    ) -> None:
        """`home` is the official substrate in which the model was trained, if it is another."""
        home = home or substrate
        self.model = model
        self._configs = configs
        adapter = Adapter(substrate, AdapterSpec(sprite_size=8, observe=("RGB",)))
        self.views = BotViews(model.vision, adapter) if model.vision else None
        self._is_stock = not home.source().get("content")
        # Puppeteers get Melting Pot's observations, except WORLD.RGB, which is slow and unused.
        keys = home.published_observations - {"WORLD.RGB"}
        self._puppeteer_keys = sorted(
            keys if substrate.name == home.name else keys & substrate.observation_specs.keys()
        )

    def players(self, episodes: Episodes) -> Players:
        return _BotPlayers(self)

    def bot(self, seat: Seat) -> "_Bot":
        builder = self._configs[seat.policy].puppeteer_builder
        return _Bot(seat, builder, self._puppeteer_keys, self._is_stock)


@functools.cache
def _reads_pixels(puppeteer: Any) -> bool:
    """Few of Melting Pot's own puppeteers do, and pixels are slow to draw."""
    return "RGB" in inspect.getsource(puppeteer)


class _Bot:
    def __init__(
        self, seat: Seat, build_puppeteer: Any, puppeteer_keys: list[str], is_stock: bool
    ) -> None:
        self.seat = seat
        self._level = seat.level(FULL_SPRITE_SIZE)
        self._keys = puppeteer_keys
        self._stream = random.Random(seat.seed)  # Some puppeteers act at random.
        with upstream.drawing_from(self._stream):
            self._puppeteer = build_puppeteer and build_puppeteer()
            self._state = self._puppeteer and self._puppeteer.initial_state()
        if is_stock and self._puppeteer and not _reads_pixels(self._puppeteer.__class__):
            self._keys = [key for key in puppeteer_keys if key != "RGB"]
        self.key_seed = self._stream.getrandbits(32)

    def write(self, inputs: Mapping[str, np.ndarray], row: int) -> None:
        """Steps the puppeteer, if there is one, and fills this seat's row of the model's inputs."""
        number, observe = self.seat.number, self._level.observe
        if self._puppeteer:
            timestep = self.seat.timestep(
                {key: np.asarray(observe(key, number)) for key in self._keys}
            )
            with upstream.drawing_from(self._stream):
                timestep, self._state = self._puppeteer.step(timestep, self._state)
        else:
            timestep = self.seat.timestep({})
        for key, array in inputs.items():
            if key in timestep.observation:
                array[row] = timestep.observation[key]
            else:
                array[row] = (
                    getattr(timestep, key) if key in timestep._fields else observe(key, number)
                )


class _BotPlayers(Players):
    def __init__(self, team: BotTeam) -> None:
        self._team, self._model, self._views = team, team.model, team.views
        self._bots: list[_Bot] = []
        self._state: list[torch.Tensor] = []

    def add(self, seats: Sequence[Seat]) -> None:
        bots = list(map(self._team.bot, seats))
        state = self._model.initial_state([bot.key_seed for bot in bots])
        if self._bots:
            state = [torch.cat(leaves) for leaves in zip(self._state, state, strict=True)]
        self._seat(self._bots + bots, state)

    def act(self) -> None:
        if not self._bots:
            return
        for row, bot in enumerate(self._bots):
            bot.write(self._inputs, row)
        features = self._views.features(self._seats) if self._views else None
        actions, self._state = self._model.step(self._inputs, self._state, features)
        for bot, action in zip(self._bots, actions, strict=True):
            bot.seat.take(action)

    def release_ended(self) -> None:
        rows = [row for row, bot in enumerate(self._bots) if bot.seat.running]
        if len(rows) < len(self._bots):
            self._seat([self._bots[row] for row in rows], [leaf[rows] for leaf in self._state])

    def _seat(self, bots: list[_Bot], state: list[torch.Tensor]) -> None:
        self._bots, self._state, self._inputs = bots, state, self._model.empty_inputs(len(bots))
        self._seats = [bot.seat for bot in bots]
        if self._views:
            del self._inputs["RGB"]
            self._views.release()
