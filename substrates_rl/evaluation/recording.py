"""`record`: writes episodes as Parquet files. docs/reference/formats.md has the format."""

import contextlib
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow
import pyarrow.parquet

from substrates_rl._util import files
from substrates_rl._util.locks import LOCK_FILE, locked
from substrates_rl._util.terminal import progress_bar
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.game import game_settings
from substrates_rl.config.guard import CELLS
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.settings import Count, Settings, Whole, setting
from substrates_rl.engine.level import Outcome
from substrates_rl.errors import InputError
from substrates_rl.evaluation import journal
from substrates_rl.evaluation.runner import EpisodeBlock, episode_batches
from substrates_rl.evaluation.scenario_setup import ScenarioSetup, set_up_scenario
from substrates_rl.players import selection
from substrates_rl.players.episodes import NO_LIMIT, Episodes
from substrates_rl.players.populations import PopulationLike
from substrates_rl.plugins.trust import Trust

FORMAT_VERSION = 1
HEADER_FILE = "_recording.json"  # Readers of a folder of Parquet files skip names that start so.
_BYTES_IN_A_GROUP = 4_000_000  # Of observations, which are all that is held in memory.
_COLUMNS = {
    "episode": pyarrow.int32(),
    "step": pyarrow.int32(),
    "seat": pyarrow.int32(),
    "role": pyarrow.string(),
    "focal": pyarrow.bool_(),
    "policy": pyarrow.string(),
    "action": pyarrow.int32(),
    "reward": pyarrow.float64(),
    "terminated": pyarrow.bool_(),
    "truncated": pyarrow.bool_(),
    "events": pyarrow.list_(pyarrow.string()),
    "value": pyarrow.float32(),
    "probabilities": pyarrow.list_(pyarrow.float32()),
}


class _Limits(Settings):
    episodes: Count = setting(1, "episodes to record", le=1_000_000)
    max_steps: Count | None = setting(None, "truncates each episode")
    seed: Whole = setting(0, "fixes the episodes", ge=0)


def record(
    population: PopulationLike,
    out: str | os.PathLike[str],
    scenario: selection.Choice = "self_play",
    *,
    episodes: int = 1,
    max_steps: int | None = None,
    observe: Sequence[str] | None = None,
    allow_privileged: bool = False,
    substrate: str | None = None,
    seed: int = 0,
    bots: str | os.PathLike[str] | None = None,
    trust: Trust = (),
    progress: bool = False,
    substrate_options: Mapping[str, Any] | None = None,
    players: int | None = None,
    map: str | os.PathLike[str] | None = None,
    resume: bool = False,
) -> Path:
    """Records the episodes that `evaluate` plays first with this seed, for every seat.

    Args:
        population: As for `evaluate`.
        out: A new folder, which gets a Parquet file for each episode as it ends.
        scenario: A scenario's name, a TOML file or a `CustomScenario`.
        episodes: The number of episodes.
        max_steps: Truncates each episode at this many steps.
        observe: The observations to record, at full sprite size. The default is the population's.
        allow_privileged: Allows privileged keys in `observe`.
        substrate: The substrate, if the scenario names none. The default is the population's.
        seed: Fixes the episodes.
        bots: The official bots' folder, if not the fetched one.
        trust: The user's files that a stored run may import.
        progress: Shows a progress bar on standard error.
        substrate_options: Changes the game's parameters, as in a config.
        players: Changes the number of seats.
        map: Replaces the map, as in a config.
        resume: Records only the episodes that `out` does not hold yet.

    Returns:
        The folder.

    Raises:
        InputError: If an argument is invalid, or `out` holds anything but, with `resume`, this
            recording.
        ScenarioError: If the scenario's bots are missing or cannot be loaded.
    """
    limits = _Limits(episodes=episodes, max_steps=max_steps, seed=seed)
    given = game_settings(substrate_options, players, map)
    setup = set_up_scenario(population, scenario, substrate, given, bots, trust)
    spec = setup.agents.adapter.spec if setup.agents.adapter else None
    if observe or spec is None:
        keys: Any = observe or None
        spec = AdapterSpec(observe=keys, allow_privileged=allow_privileged)
    adapter = Adapter(setup.match.substrate, spec, setup.scenario.roles)
    folder, blocks = Path(out).expanduser(), setup.runner.runs_foreign_code([setup.scenario])
    recording = Recording(folder, setup, adapter, limits.seed, limits.max_steps, resume)
    with recording, progress_bar(progress) as bar:
        task = bar.add_task("Recording", total=limits.episodes, status=setup.scenario.name)
        start = 0
        try:
            for batch in episode_batches([setup.scenario], limits.episodes, limits.seed, blocks):
                for _ in _record_batch(recording, setup, batch, start, blocks):
                    bar.advance(task)
                start += len(batch.seeds)
        except KeyboardInterrupt:
            saved = sum(recording.holds(index) for index in range(limits.episodes))
            raise journal.interrupted(saved, folder) from None
    return folder


def _record_batch(
    recording: "Recording",
    setup: ScenarioSetup,
    batch: EpisodeBlock,
    start: int,
    may_remember: bool,
) -> Iterator[None]:
    """Policies that `may_remember` the batch's earlier episodes play those again on a resume."""
    numbers, runner = range(start, start + len(batch.seeds)), setup.runner
    if all(map(recording.holds, numbers)):
        yield from (None for _ in numbers)
        return
    with contextlib.closing(runner), contextlib.closing(runner.match(batch.scenario)) as match:
        for index, seed in zip(numbers, batch.seeds, strict=True):
            if may_remember or not recording.holds(index):
                episode = match.start([seed], [recording.sprite_size])
                episode.max_steps[0] = recording.max_steps or NO_LIMIT
                with recording.episode(index, episode) as writer:
                    while episode.running[0]:
                        episode.act()
                        writer.step()
            yield


class Recording:
    """A folder of episodes. As a context, it keeps other processes out."""

    def __init__(
        self,
        folder: Path,
        setup: ScenarioSetup,
        adapter: Adapter,
        seed: int,
        max_steps: int | None = None,
        resume: bool = False,
    ) -> None:
        """Makes the folder and writes its header, or with `resume` checks the one that it has."""
        self.folder, self._setup, self._adapter = folder, setup, adapter
        self.max_steps, self.sprite_size = max_steps, adapter.engine_sprite_size
        self._lock = contextlib.ExitStack()
        scenario, layers, record = setup.scenario, adapter.layers, setup.agents.provenance
        keys = setup.runner.population_key(scenario), setup.runner.scenario_key(scenario)
        header = {
            "format_version": FORMAT_VERSION,
            "population": setup.agents.label,
            "provenance": record and record.as_dict(),
            "scenario": scenario.name,
            "content": journal.content_key(*keys, adapter.spec.rescale, setup.open_seats),
            "substrate": scenario.substrate,
            "substrate_options": dict(scenario.substrate_options),
            "map": scenario.map,
            "seed": seed,
            "max_steps": max_steps,
            "privileged": adapter.spec.privileged or setup.agents.privileged,
            "action_names": action_names(adapter.substrate.action_set),
            "observations": {
                key: {"shape": shape, "dtype": dtype.name}
                for key, (shape, dtype) in adapter.specs.items()
            },
            "cell_names": adapter.cell_names if CELLS in adapter.keys else None,
            "sprite_names": layers.sprite_names if layers else None,
        }
        text = json.dumps(header, indent=2)
        with self:
            if resume and (folder / HEADER_FILE).exists():
                self._check_resumable(json.loads(text))
                files.remove_partial_files(folder)
            elif any(path.name != LOCK_FILE for path in folder.iterdir()):
                way_on = "add --resume to go on with it, or " * (folder / HEADER_FILE).exists()
                raise InputError(f"{folder} is not empty; {way_on}choose another --out.")
            else:
                files.write_atomically(folder / HEADER_FILE, text.encode())

    def __enter__(self) -> Self:
        self._lock.enter_context(locked(self.folder))
        return self

    def __exit__(self, *exception: object) -> None:
        (self.folder / LOCK_FILE).unlink(missing_ok=True)
        self._lock.close()

    def holds(self, index: int) -> bool:
        return self._path(index).exists()

    @contextlib.contextmanager
    def episode(self, index: int, episode: Episodes) -> Iterator["EpisodeWriter"]:
        """The episode's file appears when the block ends without an error."""
        columns = dict(_COLUMNS)
        for key, (shape, dtype) in self._adapter.specs.items():
            # As lists of numbers, pandas would need eight bytes for each pixel.
            numbers = pyarrow.from_numpy_dtype(dtype)
            is_grid = key in self._adapter.cell_sizes
            columns[key] = (
                pyarrow.binary() if is_grid else pyarrow.list_(numbers) if shape else numbers
            )
        scenario, schema = self._setup.scenario, pyarrow.schema(columns)
        seats = [
            {"episode": index, "seat": seat, "role": role, "focal": focal, "policy": policy}
            for seat, (role, focal, policy) in enumerate(
                zip(scenario.roles, scenario.is_focal, episode.policies[0], strict=True)
            )
        ]
        # Statistics of whole frames would stay in memory until the file is closed.
        options = {"compression": "zstd", "write_statistics": False}
        with (
            files.replacing(self._path(index)) as file,
            pyarrow.parquet.ParquetWriter(file, schema, **options) as parquet,
        ):
            yield (writer := EpisodeWriter(parquet, self._adapter, episode, seats))
            writer.finish()

    def _path(self, index: int) -> Path:
        return self.folder / f"episode-{index:06d}.parquet"

    def _check_resumable(self, header: Mapping[str, Any]) -> None:
        stored = json.loads((self.folder / HEADER_FILE).read_bytes())
        journal.refuse_unidentified([header["content"]], self.folder)
        for key in ("seed", "max_steps", "observations", "content"):
            if stored.get(key) != header[key]:
                what = "another population or scenario" if key == "content" else f"other {key}"
                raise InputError(
                    f"cannot resume: {self.folder} was recorded with {what}. Repeat its command, "
                    "or choose another --out."
                )


class EpisodeWriter:
    def __init__(
        self, parquet: Any, adapter: Adapter, episode: Episodes, seats: list[dict[str, Any]]
    ) -> None:
        self._parquet, self._adapter, self._episode, self._seats = parquet, adapter, episode, seats
        self._rows: list[dict[str, Any]] = []
        row_bytes = sum(
            math.prod(shape) * dtype.itemsize for shape, dtype in adapter.specs.values()
        )
        self._most_rows = min(_BYTES_IN_A_GROUP // row_bytes, 10_000)
        episode.decisions = {}

    def step(self) -> None:
        """Steps the episode with the actions that its players have set, and records that."""
        episode, rows = self._episode, self._observed()
        episode.step()
        events = episode.batch.events.named(0)
        for seat, row in enumerate(rows):
            row["action"], row["reward"] = episode.actions[0, seat], episode.batch.rewards[0, seat]
            row["events"] = [name for name, owner in events if owner in (seat, None)]
            row["terminated"] = episode.outcomes[0] == Outcome.TERMINATED
            row["truncated"] = episode.outcomes[0] == Outcome.TRUNCATED
            if episode.decisions and (0, seat) in episode.decisions:
                row["value"], row["probabilities"] = episode.decisions[0, seat]
        self._rows += rows
        if len(self._rows) >= self._most_rows:
            self._flush()

    def finish(self) -> None:
        """Adds the last observation, on which nobody acts."""
        self._rows += self._observed()
        self._flush()

    def _observed(self) -> list[dict[str, Any]]:
        adapter, step = self._adapter, int(self._episode.steps[0])
        level = self._episode.batch.level(0, adapter.engine_sprite_size)
        seen = adapter.observe_seats(level, range(len(self._seats)))
        return [
            {**seat, "step": step, "terminated": False, "truncated": False}
            | {key: self._cell(key, value) for key, value in observation.items()}
            for seat, observation in zip(self._seats, seen, strict=True)
        ]

    def _cell(self, key: str, value: np.ndarray) -> Any:
        if key in self._adapter.cell_sizes:
            return value.tobytes()
        return value.ravel().tolist() if value.ndim else value.item()

    def _flush(self) -> None:
        self._parquet.write_table(pyarrow.Table.from_pylist(self._rows, self._parquet.schema))
        self._rows = []
