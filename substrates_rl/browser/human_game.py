"""The game that a person plays. It lives in the server, so that a page can come and go."""

import base64
import contextlib
import io
from typing import Any

from PIL import Image

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names, describe_count
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.evaluation.recording import EpisodeWriter, Recording
from substrates_rl.evaluation.scenario_setup import ScenarioSetup
from substrates_rl.players.match import episode_seed

PERSON = "person"
# As `KeyboardEvent.code` names them, which is by their place on the keyboard.
_USUAL_KEYS = {
    "noop": ["Period"],
    "forward": ["KeyW", "ArrowUp"],
    "backward": ["KeyS", "ArrowDown"],
    "step_left": ["KeyA"],
    "step_right": ["KeyD"],
    "turn_left": ["KeyQ", "ArrowLeft"],
    "turn_right": ["KeyE", "ArrowRight"],
}
_OTHER_KEYS = [
    "Space",
    *(f"Digit{n}" for n in "1234567890"),
    *(f"Key{x}" for x in "ZXCVBFGHJKLRTYUIOM"),
]


class HumanGame:
    def __init__(
        self, setup: ScenarioSetup, adapter: Adapter, seed: int, recording: Recording | None
    ) -> None:
        self._setup, self._adapter, self._seed, self._recording = setup, adapter, seed, recording
        self.actions = action_names(adapter.substrate.action_set)
        self.noop = self.actions.index("noop") if "noop" in self.actions else 0
        self.returns: list[float] = []  # The person's, in each episode that was begun.
        self._file = contextlib.ExitStack()
        self._index = -1
        self.next_episode()

    @property
    def running(self) -> bool:
        return bool(self._episode.running[0])

    def next_episode(self) -> None:
        self.close()
        self._index += 1
        seeds = [episode_seed(self._seed, self._setup.scenario, self._index)]
        self._episode = self._setup.match.start(seeds, [FULL_SPRITE_SIZE])
        self._episode.policies[0][self._setup.seat] = PERSON
        self._writer: EpisodeWriter | None = None

    def step(self, action: int) -> None:
        episode = self._episode
        if not episode.steps[0]:
            self.returns.append(0.0)
            if self._recording:
                opened = self._recording.episode(self._index, episode)
                self._writer = self._file.enter_context(opened)
        episode.act()
        episode.actions[0, self._setup.seat] = action
        (self._writer or episode).step()
        self.returns[-1] = float(episode.returns[0, self._setup.seat])
        if not self.running:
            self.close()

    def close(self) -> None:
        """Saves the recording of the episode so far."""
        self._file.close()

    def layout(self) -> dict[str, Any]:
        """Returns what the page shows once."""
        scenario, others = self._setup.scenario, iter(_OTHER_KEYS)
        keys = [_USUAL_KEYS.get(name) or [next(others, "")] for name in self.actions]
        seat, place = self._setup.seat, "" if scenario.official else f"{scenario.substrate}: "
        recorded = " Your play is being recorded." * bool(self._recording)
        return {
            "title": place + scenario.name,
            "about": f"You are in seat {seat}, in the role {scenario.roles[seat]}.{recorded}",
            "actions": [
                {"name": name.replace("_", " "), "keys": list(filter(None, codes))}
                for name, codes in zip(self.actions, keys, strict=True)
            ],
        }

    def scene(self) -> dict[str, Any]:
        """Returns what the person may see now: as much as a focal agent."""
        episode, seat, png = self._episode, self._setup.seat, io.BytesIO()
        [seen] = self._adapter.observe_seats(episode.batch.level(0, FULL_SPRITE_SIZE), [seat])
        Image.fromarray(seen["RGB"]).save(png, "PNG")
        return {
            "view": f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}",
            "counts": [describe_count(key, seen[key]) for key in self._adapter.vector_keys],
            "episode": self._index + 1,
            "step": int(episode.steps[0]),
            "score": float(episode.returns[0, seat]),
            "ended": not self.running,
        }
