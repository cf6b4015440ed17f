"""`sweep`: trains and evaluates the trials of a sweep file."""

import contextlib
import dataclasses
import os
import signal
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl._util.nesting import flattened
from substrates_rl._util.signals import handling_interrupts
from substrates_rl._util.terminal import progress_bar
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.planning.resume import first_conflict
from substrates_rl.plugins.identity import changed_part, describe_change, texts_by_place
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs import sweep_records
from substrates_rl.runs.folder import CONFIG_FILE, lock_folder
from substrates_rl.runs.migrations.recipes import Reading, defaults_as_trained, reading_of
from substrates_rl.runs.provenance import read_sources
from substrates_rl.sweeps import executors
from substrates_rl.sweeps.grid import Trial, read_sweep
from substrates_rl.sweeps.preflight import TrialChecker, refuse_unused_scenarios, settings_in_use
from substrates_rl.sweeps.progress import trial_bars
from substrates_rl.sweeps.trial import Assignment, describe


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The result of `sweep`. It is path-like, so it can be passed to `report`.

    Attributes:
        path: The sweep's folder.
        trials: A dict for each selected trial, with `number`, `name`, `label`, `variant`,
            `status` ("pending", "done" or "failed") and `error`.
    """

    path: Path
    trials: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def failed(self) -> list[dict[str, Any]]:
        """The trials whose status is "failed"."""
        return [trial for trial in self.trials if trial["status"] == sweep_records.FAILED]


def sweep(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    scheduler: str | None = None,
    trial: int | None = None,
    dry_run: bool = False,
    trust: Trust = (),
    progress: bool = False,
) -> Sweep:
    """Trains and evaluates the trials of a sweep that are not yet done.

    A trial that fails is recorded without raising, and is retried by the next call.

    Args:
        file: A TOML config with a `[sweep]` table.
        out: The sweep's folder. The default is the file's `out`, or `runs/` and the file's stem.
        scheduler: A Dask scheduler's address. Trials then run on that cluster.
        trial: Runs only the trial with this number, counted from 0.
        dry_run: Checks the trials, and runs none.
        trust: The user's files that stored runs may import.
        progress: Shows progress bars on standard error.

    Returns:
        The sweep's folder, and each trial's status.

    Raises:
        InputError: If the file or a trial is invalid, the settings or code of a started trial
            have changed, or another sweep is writing to `out`.
        KeyboardInterrupt: After Ctrl-C, SIGTERM or SIGHUP. The same call resumes the sweep.
    """
    path = Path(file).expanduser()
    settings, trials = read_sweep(path)
    folder = Path(out or trials[0].config.out or Path("runs", path.stem)).expanduser()
    home = folder / sweep_records.TRIALS_FOLDER
    if trial is not None and not 0 <= trial < len(trials):
        raise InputError(f"--trial must be from 0 to {len(trials) - 1}, not {trial}.")
    trials = _as_started(trials, home)
    chosen = trials if trial is None else [trials[trial]]
    started = {trial.name for trial in chosen if (home / trial.name / CONFIG_FILE).exists()}
    is_here, shared = not (scheduler or dry_run), settings_in_use(trials, settings)
    checker = TrialChecker(settings, trust, is_here, shared)
    assignments = [checker.assign(trial, trial.name not in started) for trial in chosen]
    refuse_unused_scenarios(settings, {trial.config.substrate for trial in trials})
    for note in checker.notes:
        warnings.warn(note, stacklevel=2)
    listing = [
        {"number": t.number, "name": t.name, "label": t.label, "variant": t.variant} for t in trials
    ]
    # A job array's trials run concurrently, and each locks only its own folder.
    with lock_folder(folder) if trial is None and not dry_run else contextlib.nullcontext():
        to_do = [
            dataclasses.replace(
                assignment, group=assignment.trial.config.wandb and folder.resolve().name
            )
            for assignment in assignments
            if _needs_work(assignment, home)
        ]
        if not dry_run:
            sweep_records.read_record(folder / sweep_records.SWEEP_FILE)  # Is it one of ours?
            sweep_records.write_record(folder / sweep_records.SWEEP_FILE, {"trials": listing})
            with _sigterm_interrupts():
                _run(to_do, checker.files(), chosen, home, scheduler, progress, path.read_bytes())
    return Sweep(
        folder, sweep_records.trial_states(folder, [listing[trial.number] for trial in chosen])
    )


def _as_started(trials: list[Trial], home: Path) -> list[Trial]:
    """Reads a sweep's file as the release that started it did."""
    for trial in (trial for trial in trials if trial.given.get("recipe")):
        record = sweep_records.read_record(home / trial.name / sweep_records.TRIAL_FILE)
        if record and (reading := reading_of(trial.given, Config(**record["config"]))) != Reading():
            return [dataclasses.replace(x, config=Config(**reading.of(x.given))) for x in trials]
    return trials


def _needs_work(assignment: Assignment, home: Path) -> bool:
    folder = home / assignment.trial.name
    record = sweep_records.read_record(folder / sweep_records.TRIAL_FILE)
    if record and (folder / CONFIG_FILE).exists():
        _refuse_changes(assignment, Config(**record["config"]), folder)
    hashes = record.get("scenario_hashes", assignment.scenario_hashes)  # Release 0.1.0 kept none.
    is_same = record.get("goal") == assignment.goal and hashes == assignment.scenario_hashes
    return record.get("status") != sweep_records.DONE or not is_same


def _refuse_changes(assignment: Assignment, stored: Config, folder: Path) -> None:
    trial, config = assignment.trial, assignment.trial.config
    where = f"trial {trial.number} ({trial.label}) in {folder.parent.parent}"
    fix = "Restore it, or start a new sweep with another --out."
    if key := first_conflict(stored, config := defaults_as_trained(config, stored)):
        was, now = (flattened(version.as_dict()).get(key) for version in (stored, config))
        raise InputError(f"{where} has {key} = {was!r}, and the file now says {now!r}. {fix}")
    for place, source in read_sources(folder).items():
        if place.startswith("measures."):  # They do not affect what is learned.
            continue
        if part := changed_part(source, assignment.sources.get(place, {})):
            change = describe_change(texts_by_place(config.as_dict())[place], part)
            raise InputError(f"{change} has changed since {where} was trained. {fix}")


def _run(
    to_do: Sequence[Assignment],
    user_files: Sequence[Path],
    trials: Sequence[Trial],
    home: Path,
    scheduler: str | None,
    progress: bool,
    sweep_file: bytes,
) -> None:
    def record(assignment: Assignment, status: str, **more: str) -> None:
        fixed = {"config": assignment.trial.config.as_dict(), "goal": assignment.goal}
        hashes = {"scenario_hashes": assignment.scenario_hashes}
        path = home / assignment.trial.name / sweep_records.TRIAL_FILE
        sweep_records.write_record(path, {"status": status, **more, **fixed, **hashes})
        files.write_atomically(path.with_name(sweep_records.SWEEP_COPY), sweep_file)

    if not to_do:
        return
    failures = 0
    for assignment in to_do:
        record(assignment, sweep_records.PENDING)
    running: set[str] = set()
    outcomes = (
        executors.run_on_cluster(to_do, home, user_files, scheduler)
        if scheduler
        else executors.run_here(to_do, home, running)
    )
    by_name, done = {trial.name: trial for trial in trials}, len(trials) - len(to_do)
    with progress_bar(progress) as bar, contextlib.closing(outcomes):
        task = bar.add_task("Sweep", total=len(trials), completed=done, status="")
        with trial_bars(bar, by_name, running, home):
            for ended, (assignment, error) in enumerate(outcomes, done + 1):
                if error:
                    failures += 1
                    details = "".join(traceback.format_exception(error))
                    record(
                        assignment, sweep_records.FAILED, error=describe(error), traceback=details
                    )
                else:
                    record(assignment, sweep_records.DONE)
                bar.update(task, advance=1, status=f"{failures} failed" if failures else "")
                if progress:
                    outcome = f"failed: {describe(error)}" if error else "done"
                    line = f"{ended}/{len(trials)} {assignment.trial.label}: {outcome}"
                    bar.console.print(line, soft_wrap=True)


@contextlib.contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    try:
        with handling_interrupts(signal.default_int_handler):
            yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the same command resumes the sweep") from None
