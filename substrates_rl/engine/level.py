"""One running level, driven through `dmlab2d.Lab2d` with no wrapper in between."""

import abc
import enum
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dmlab2d
import numpy as np
from dmlab2d import runfiles_helper

from substrates_rl._util.wording import counted
from substrates_rl.engine.maps import spawn_shortages
from substrates_rl.engine.packing import packed
from substrates_rl.engine.sprite_images import Sprite, parse_sprites
from substrates_rl.errors import InputError, RunError, unknown_name
from substrates_rl.specs import ArraySpec

FULL_SPRITE_SIZE = 8
COLLECTIVE_REWARD = "COLLECTIVE_REWARD"
_PRELUDE = Path(__file__).parent / "lua/prelude.lua"


class SpawnError(InputError):
    """The map has too few spawn points for the players."""


class Outcome(enum.IntEnum):
    RUNNING = 0
    TERMINATED = 1  # The game ended, so the last observation has no value.
    TRUNCATED = 2  # The time limit was reached, so returns are bootstrapped.


class Level(abc.ABC):
    """The interface of a running level."""

    rewards: np.ndarray  # [seat], from the last step.
    sprite_set: object = None  # Where these are equal, equal `sprites` give equal pixels.

    @abc.abstractmethod
    def reset(self, seed: int) -> None:
        """Starts the episode that `seed` determines."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray) -> Outcome:
        """Advances one step. `actions` [seat] are indices into the action set."""

    @abc.abstractmethod
    def observe(self, key: str, seat: int) -> np.ndarray:
        """Returns one seat's observation. It is rendered only on request."""

    def observe_all(self, key: str) -> np.ndarray:
        """Returns every seat's observation, [seat, ...]."""
        return np.stack([self.observe(key, seat) for seat in range(len(self.rewards))])

    def sprites(self) -> np.ndarray | None:
        """Returns the sprites in each cell of each seat's RGB, [seat, rows, columns, layer].

        None if the level does not provide them.
        """
        return None

    @abc.abstractmethod
    def observation_specs(self) -> dict[str, ArraySpec]:
        """Returns the spec of every key that `observe` accepts, privileged or not."""

    def events(self) -> list[tuple[str, list[Any]]]:
        """Returns the engine's events since the last step began."""
        return []

    def is_present(self, seat: int) -> bool:
        """Returns False while a player is off the map, as after a zap."""
        return True

    def presence_changes(self) -> list[tuple[int, int, bool]]:
        """Lists (step, seat, is present) for each time that a player left the map or came back."""
        return []

    def layer_legend(self) -> tuple[list[str], list[str]]:
        """Returns the names of LAYER's layers and of its sprites, in this episode's order."""
        return [], []

    def sprite_roles(self) -> dict[str, str]:
        """Maps sprites to player, object, wall or floor. Omits beams; empty for `lab2d/` levels."""
        return {}

    def sprite_images(self) -> dict[str, Sprite]:
        """Returns this episode's sprites, by name."""
        return {}

    def own_cell(self) -> tuple[int, int] | None:
        """Returns a player's row and column in its own RGB, or None if that is not known."""
        return None


def build_lab2d(name: str, settings: Mapping[str, str], sprite_size: int, seed: int) -> Any:
    ours = {
        "levelName": str(_PRELUDE),
        "logLevel": settings.get("logLevel", "error"),
        "spriteSize": str(sprite_size),
        "prelude.seed": str(seed),
    }
    try:
        return dmlab2d.Lab2d(runfiles_helper.find(), {**packed(settings), **ours})
    except (ValueError, RuntimeError) as error:
        raise _lua_error(f"the engine could not build {name}", error) from error


def _lua_error(what: str, error: Exception) -> RunError:
    """Builds a one-line error with Lua's file, line and message, without its stack trace."""
    plain = re.sub(r"\x1b\[[\d;]*m(ERROR:)?", "", str(error))
    message = re.split("stack trace-?back:", plain)[0]
    if not re.search(r"\.lua:\d+", message):  # Engine errors have a location only in the stack.
        message = " ".join(
            [
                plain.replace("stack trace-back:", "").split("[C]")[0],
                *re.findall(r"\S+\.lua:\d+", plain)[:1],
            ]
        )
    return RunError(f"{what}: {' '.join(message.split())}")


class EngineLevel(Level):
    def __init__(
        self,
        name: str,
        settings: Callable[[int], Mapping[str, str]],
        action_set: Sequence[Mapping[str, int]],
        seats: int,
        sprite_size: int,
    ) -> None:
        self._name = name
        self._settings = settings
        self._seats = seats
        self._sprite_size = sprite_size
        self._controls = sorted({control for action in action_set for control in action})
        self._control_values = np.array(  # [action, control]
            [[action.get(control, 0) for control in self._controls] for action in action_set],
            np.int32,
        )
        self._lab2d: Any = None
        self.rewards = np.zeros(seats)

    def reset(self, seed: int) -> None:
        # Components keep state from one start to the next, so each episode gets a new engine.
        self._lab2d = None
        self._episode_settings = settings = self._settings(seed)
        self._lab2d = lab2d = build_lab2d(self._name, settings, self._sprite_size, seed)
        try:
            lab2d.start(episode=0, seed=0)  # The prelude applies the seed, which needs 63 bits.
        except (ValueError, RuntimeError) as error:
            raise self._failure("as an episode began", error) from error
        self._seed, self._steps = seed, 0
        self._sprites: np.ndarray | None = None
        self._legend: tuple[list[str], list[str]] | None = None
        drawings, names = (lab2d.read_property(f"prelude.{n}") for n in ("drawings", "sprites"))
        digest = hashlib.sha256(f"{drawings}{names}".encode()).digest()
        self.sprite_set = digest if drawings else object()
        self._time_limit = int(lab2d.read_property("prelude.timeLimit"))
        self.rewards = np.zeros(self._seats)
        self._known = set(lab2d.observation_names())
        self._names = self._name_observations()
        self._is_stock = "prelude.reference" not in settings
        if not self._is_stock:
            # The prelude stacks seats by the declared shape, which may be wrong.
            for key, names in self._names.items():
                if key != "WORLD.RGB" and self._shape(names[0]) != tuple(
                    lab2d.observation_spec(names[0])["shape"]
                ):
                    self._known.discard(f"prelude.ALL.{key}")
        position = {name: index for index, name in enumerate(lab2d.action_discrete_names())}
        for control in self._controls:
            if f"1.{control}" not in position:
                known = [name.removeprefix("1.") for name in position if name.startswith("1.")]
                raise unknown_name(f"control in the action_set of {self._name}:", control, known)
        self._engine_actions = np.zeros(len(position), np.int32)
        self._action_slots = np.array(  # [seat, control]
            [[position[f"{seat + 1}.{c}"] for c in self._controls] for seat in range(self._seats)]
        )

    def step(self, actions: np.ndarray) -> Outcome:
        lab2d = self._lab2d
        self._engine_actions[self._action_slots] = self._control_values.take(actions, 0)
        lab2d.act_discrete(self._engine_actions)
        try:
            status, _ = lab2d.advance()
        except (ValueError, RuntimeError) as error:
            raise self._failure(f"in step {self._steps}", error) from error
        self._steps, self._sprites = self._steps + 1, None
        self.rewards = lab2d.observation("prelude.ALL.REWARD")
        if status == dmlab2d.RUNNING:
            return Outcome.RUNNING
        return Outcome.TRUNCATED if self._steps >= self._time_limit else Outcome.TERMINATED

    def observe(self, key: str, seat: int) -> np.ndarray:
        if key == COLLECTIVE_REWARD:
            return np.asarray(sum(self.rewards.tolist()))
        return self._lab2d.observation(self._names[key][seat])

    def observe_all(self, key: str) -> np.ndarray:
        if key == COLLECTIVE_REWARD:
            return np.full(self._seats, sum(self.rewards.tolist()))
        if (name := f"prelude.ALL.{key}") in self._known:
            return self._lab2d.observation(name)
        return super().observe_all(key)

    def sprites(self) -> np.ndarray | None:
        name = "prelude.ALL.SPRITES"
        if self._sprites is None and name in self._known:  # Several teams may ask in one step.
            self._sprites = self._lab2d.observation(name)
        return self._sprites

    def observation_specs(self) -> dict[str, ArraySpec]:
        specs = {COLLECTIVE_REWARD: ArraySpec((), np.dtype(np.float64))}
        for key, names in self._names.items():
            spec = self._lab2d.observation_spec(names[0])
            if np.dtype(spec["dtype"]).kind in "iuf":
                specs[key] = ArraySpec(self._shape(names[0]), np.dtype(spec["dtype"]))
        return specs

    def events(self) -> list[tuple[str, list[Any]]]:
        return self._lab2d.events()

    def is_present(self, seat: int) -> bool:
        name = f"prelude.{seat + 1}.PRESENT"
        return name not in self._known or bool(self._lab2d.observation(name))

    def presence_changes(self) -> list[tuple[int, int, bool]]:
        if (name := "prelude.PRESENCE") not in self._known:
            return []
        lines = map(bytes.split, self._lab2d.observation(name).splitlines())
        return [(int(step), int(seat) - 1, flag == b"true") for step, seat, flag in lines]

    def layer_legend(self) -> tuple[list[str], list[str]]:
        if self._legend is None:
            read = self._lab2d.read_property
            self._legend = read("prelude.layers").split("\n"), read("prelude.sprites").split("\n")
        return self._legend

    def sprite_roles(self) -> dict[str, str]:
        if (name := "prelude.SPRITE_ROLES") not in self._known:
            return {}
        return dict(line.split("\t") for line in self._lab2d.observation(name).decode().split("\n"))

    def sprite_images(self) -> dict[str, Sprite]:
        """Builds the episode again, so that ordinary builds need not list their sprites."""
        settings = {**self._episode_settings, "prelude.images": "1"}
        lab2d = build_lab2d(self._name, settings, self._sprite_size, self._seed)
        lab2d.start(episode=0, seed=0)
        return parse_sprites(lab2d.observation("prelude.SPRITE_IMAGES").decode())

    def own_cell(self) -> tuple[int, int] | None:
        name = "prelude.1.OWN_CELL"
        return tuple(self._lab2d.observation(name).tolist()) if name in self._known else None

    def _shape(self, name: str) -> tuple[int, ...]:
        declared = self._lab2d.observation_spec(name)
        if self._is_stock or np.dtype(declared["dtype"]).kind not in "iuf":
            return tuple(declared["shape"])
        return np.shape(self._lab2d.observation(name))

    def _failure(self, when: str, error: Exception) -> Exception:
        shortages = spawn_shortages(self._episode_settings)
        is_certain = re.search("Insufficient spawn points|group name. '\\w*[sS]pawn", str(error))
        if is_certain or (shortages and re.search("spawn|group", str(error), re.I)):
            return SpawnError(
                f"{self._name} has too few spawn points for {counted(self._seats, 'player')}"
                f"{': ' * bool(shortages)}{'; '.join(shortages)}. Add some to the map, or seat "
                "fewer players with --players or --roles."
            )
        return _lua_error(f"{self._name} failed in Lua {when}", error)

    def _name_observations(self) -> dict[str, list[str]]:
        """Maps each key that every seat has to the engine's name for it at each seat."""
        names = {}
        for name in sorted(self._known):
            owner, _, key = name.partition(".")
            if not owner.isdigit() and owner != "prelude":
                names[name] = [name] * self._seats
            elif owner == "1" and key != "REWARD":
                by_seat = [f"{seat + 1}.{key}" for seat in range(self._seats)]
                if self._known.issuperset(by_seat):
                    names[key] = by_seat
        return names
