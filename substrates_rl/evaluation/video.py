"""`watch`: records a video of one episode, with the map beside one focal agent's view."""

import contextlib
import io
import itertools
import os
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from substrates_rl._util import files
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.game import game_settings
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.settings import Count, Settings, Whole, setting
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.errors import InputError, RunError
from substrates_rl.evaluation.scenario_setup import set_up_scenario
from substrates_rl.players import selection
from substrates_rl.players.episodes import Episodes
from substrates_rl.players.match import episode_seed
from substrates_rl.players.populations import PopulationLike
from substrates_rl.plugins.trust import Trust

DEFAULT_STEPS = 500
_FRAMES_PER_SECOND = 12.5  # A GIF counts in hundredths of a second.
_VIEW_SIDE, _WORLD_SIDE, _MARGIN, _LINE = 240, 440, 8, 18
_INK, _PAPER, _FOCAL, _FOLLOWED = "#eeeeee", "#202124", "#ffffff", "#ffe600"
_BAR = "#2f5f9f"


class _Limits(Settings):
    max_steps: Count = setting(DEFAULT_STEPS, "steps to record", le=100_000)
    seed: Whole = setting(0, "fixes the episode", ge=0)


def watch(
    population: PopulationLike,
    out: str | os.PathLike[str],
    scenario: selection.Choice = "self_play",
    *,
    substrate: str | None = None,
    seat: int | None = None,
    max_steps: int = DEFAULT_STEPS,
    seed: int = 0,
    decisions: bool = False,
    bots: str | os.PathLike[str] | None = None,
    trust: Trust = (),
    allow_privileged: bool = False,
    substrate_options: Mapping[str, Any] | None = None,
    players: int | None = None,
    map: str | os.PathLike[str] | None = None,
) -> Path:
    """Records a video of the episode that `evaluate` plays first with this seed.

    Focal agents are framed in white, and the one in `seat` in yellow.

    Args:
        population: As for `evaluate`.
        out: The file to write, ending in .gif or .mp4.
        scenario: A scenario's name, a TOML file or a `CustomScenario`.
        substrate: The substrate, if the scenario names none. The default is the population's.
        seat: The focal seat whose view is shown. The default is the first.
        max_steps: The most steps to record.
        seed: Fixes the episode.
        decisions: Shows that agent's value and action probabilities beside its view.
        bots: The official bots' folder, if not the fetched one.
        trust: The user's files that a stored run may import.
        allow_privileged: Has no effect, and is accepted so that `watch` takes the same options
            as `evaluate`. A privileged run is always recorded, and labelled in the video.
        substrate_options: Changes the game's parameters, as in a config.
        players: Changes the number of seats.
        map: Replaces the map, as in a config.

    Returns:
        The video's path.

    Raises:
        InputError: If an argument is invalid, or the population cannot play the scenario.
        ScenarioError: If the scenario's bots are missing or cannot be loaded.
        RunError: If the engine or ffmpeg fails.
    """
    limits, path = _Limits(max_steps=max_steps, seed=seed), Path(out).expanduser()
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"cannot write {path.name!r}: the name must end in .gif or .mp4.")
    given = game_settings(substrate_options, players, map)
    chosen, agents, match, seat, *_ = set_up_scenario(
        population, scenario, substrate, given, bots, trust, seat
    )
    if decisions and not agents.population:
        raise InputError(
            "only a run's agents have values and probabilities; leave --decisions out."
        )
    adapter = agents.adapter
    if adapter is None or "RGB" not in adapter.keys:
        adapter = Adapter(match.substrate, AdapterSpec(sprite_size=8, observe=("RGB",)))
    title = f"{chosen.name}{' (privileged, unofficial)' * agents.privileged}"
    title += " (changed game)" * chosen.is_changed
    first_seed = episode_seed(limits.seed, chosen, 0)
    files.make_folder(path.parent)

    def frames() -> Iterator[Image.Image]:
        episode = match.start([first_seed], [FULL_SPRITE_SIZE, adapter.engine_sprite_size])
        painter = _Painter(
            episode, adapter, title, chosen.focal_seats, seat, episode.policies[0][seat]
        )
        episode.decisions = {} if decisions else None
        while episode.running[0] and episode.steps[0] < limits.max_steps:
            episode.act()
            yield painter.paint()
            episode.step()
        episode.decisions = {} if decisions else None  # Nobody acts on the last frame.
        yield painter.paint()

    encode = _as_gif if path.suffix.lower() == ".gif" else _as_mp4
    with contextlib.closing(match):
        files.write_atomically(path, encode(frames()))
    return path


class _Painter:
    def __init__(
        self,
        episode: Episodes,
        adapter: Adapter,
        title: str,
        focal: list[int],
        seat: int,
        name: str,
    ) -> None:
        self._episode, self._adapter = episode, adapter
        self._title, self._focal, self._seat, self._name = title, focal, seat, name
        self._actions = action_names(adapter.substrate.action_set)
        self._font = ImageFont.load_default(13)
        self._level = episode.batch.level(0, FULL_SPRITE_SIZE)
        self._has_positions = "POSITION" in self._level.observation_specs()

    def paint(self) -> Image.Image:
        episode, adapter = self._episode, self._adapter
        world = self._world()
        seen_level = episode.batch.level(0, adapter.engine_sprite_size)
        view = _enlarged(adapter.read(seen_level, "RGB", self._seat), _VIEW_SIDE)
        top, left = _MARGIN + _LINE, 2 * _MARGIN + world.width
        right, shown = left + _VIEW_SIDE + _MARGIN, episode.decisions is not None
        below = max(world.height, _VIEW_SIDE + 6 * _LINE, shown * len(self._actions) * _LINE)
        sides = right + shown * (_VIEW_SIDE + _MARGIN), top + below + _MARGIN
        frame = Image.new("RGB", (sides[0] + sides[0] % 2, sides[1] + sides[1] % 2), _PAPER)
        frame.paste(world, (_MARGIN, top))
        frame.paste(view, (left, top))
        background = np.delete(episode.returns[0], self._focal)
        lines = [
            f"step {episode.steps[0]}",
            f"seat {self._seat} return {episode.returns[0, self._seat]:z.1f}",
            f"focal per capita {episode.returns[0, self._focal].mean():z.1f}",
            *([f"background per capita {background.mean():z.1f}"] if len(background) else []),
            *(["framed players are focal"] if self._has_positions else []),
        ]
        draw = ImageDraw.Draw(frame)
        draw.fontmode = "1"  # Smoothing would use up a GIF's colours.
        draw.text((_MARGIN, _MARGIN - 2), self._title, _INK, self._font)
        draw.text((left, _MARGIN - 2), f"view of {self._name}"[:36], _FOLLOWED, self._font)
        for row, line in enumerate(lines):
            draw.text((left, top + view.height + _MARGIN + row * _LINE), line, _INK, self._font)
        if episode.decisions:
            self._draw_decision(draw, right, top, *episode.decisions[0, self._seat])
        return frame

    def _draw_decision(
        self, draw: Any, left: int, top: int, value: float | None, probabilities: np.ndarray
    ) -> None:
        title = "no value" if value is None else f"value {value:z.2f}"
        draw.text((left, _MARGIN - 2), title, _INK, self._font)
        for action, (name, chance) in enumerate(zip(self._actions, probabilities, strict=True)):
            y, is_taken = top + action * _LINE, action == self._episode.actions[0, self._seat]
            draw.rectangle((left, y, left + chance * _VIEW_SIDE, y + _LINE - 3), _BAR)
            colour = _FOLLOWED if is_taken else _INK
            draw.text((left + 3, y), name[:28], colour, self._font)
            draw.text((left + _VIEW_SIDE - 3, y), f"{chance:.2f}", colour, self._font, "ra")

    def _world(self) -> Image.Image:
        pixels = self._level.observe("WORLD.RGB", 0)
        image = _enlarged(pixels, _WORLD_SIDE, at_least=2)
        cell = FULL_SPRITE_SIZE * image.width // pixels.shape[1]
        draw = ImageDraw.Draw(image)
        for seat in self._focal if self._has_positions else ():
            if self._level.is_present(seat):
                x, y = (cell * self._level.observe("POSITION", seat)).tolist()
                colour = _FOLLOWED if seat == self._seat else _FOCAL
                draw.rectangle((x - 2, y - 2, x + cell + 1, y + cell + 1), outline=colour)
        return image


def _enlarged(pixels: np.ndarray, side: int, at_least: int = 1) -> Image.Image:
    scale = max(at_least, side // max(pixels.shape[:2]))
    return Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1))


def _as_gif(frames: Iterator[Image.Image]) -> bytes:
    indexed = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    contents, duration = io.BytesIO(), 1000 / _FRAMES_PER_SECOND
    next(indexed).save(
        contents, "GIF", save_all=True, append_images=indexed, duration=duration, loop=0
    )
    return contents.getvalue()


def _as_mp4(frames: Iterator[Image.Image]) -> bytes:
    """Encodes in memory and checks ffmpeg's status, since imageio's writer ignores a failure."""
    import imageio_ffmpeg

    first = next(frames)
    with (
        os.fdopen(files.nameless_file(), "rb") as video,
        os.fdopen(files.nameless_file(), "rb") as log,
    ):
        size = f"{first.width}x{first.height}"
        source = f"-f rawvideo -s {size} -pix_fmt rgb24 -r {_FRAMES_PER_SECOND}"
        target = f"-c:v libx264 -crf 10 -pix_fmt yuv420p -f mp4 /dev/fd/{video.fileno()}"
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *f"-y -v error {source} -i - {target}".split()]
        ffmpeg = subprocess.Popen(
            command, stdin=subprocess.PIPE, stderr=log, pass_fds=[video.fileno()]
        )
        assert ffmpeg.stdin
        with contextlib.suppress(BrokenPipeError), ffmpeg:
            for frame in itertools.chain([first], frames):
                ffmpeg.stdin.write(frame.tobytes())
        log.seek(0)
        if (cause := log.read().decode(errors="replace").strip()) or ffmpeg.returncode:
            cause = cause.partition("\n")[0] or f"exit status {ffmpeg.returncode}"
            raise RunError(
                f"ffmpeg could not write the video ({cause}). Try a .gif, or fewer --max-steps."
            )
        video.seek(0)
        return video.read()
