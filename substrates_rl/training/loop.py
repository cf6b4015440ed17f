"""The training loop: from a config to a finished run's folder."""

import contextlib
import itertools
import json
import os
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl._util.signals import deferred_interrupts
from substrates_rl.config.schema import BOTS_MARK, PRIVILEGED_MARK, Config, as_config
from substrates_rl.errors import InputError, RunError, TrainingWarning, describe_os_error
from substrates_rl.planning.admission import admit
from substrates_rl.planning.oversize import refuse_oversized
from substrates_rl.planning.plan import check_memory
from substrates_rl.planning.resolve import ResolvedConfig, resolve
from substrates_rl.planning.resume import (
    Changes,
    changes_in,
    checkpoint_to_resume,
    clean_folder,
    resolve_resumed,
)
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.checkpoint import checkpoint_paths, save_checkpoint
from substrates_rl.runs.copies import keep_copies, pin_agents
from substrates_rl.runs.folder import CONFIG_FILE, Run, lock_folder, refuse_existing_run
from substrates_rl.runs.metrics_log import MetricsLog, lines_from_end
from substrates_rl.runs.provenance import write_provenance
from substrates_rl.runtime.threads import one_thread
from substrates_rl.training.health import Health
from substrates_rl.training.progress import TrainingProgress
from substrates_rl.training.snapshotter import Scorer, Snapshotter
from substrates_rl.training.trainer import Trainer

_RECALLED = 2000  # Lines of metrics that the health checks of a resumed run start from.
Callback = Callable[[Mapping[str, Any]], object]


class StopTraining(Exception):
    """Raise this in a callback to end training early. The run is saved, and `train` returns it."""


def run_training(
    config: Config | Changes,
    out: str | os.PathLike[str] | None,
    *,
    resume: bool,
    trust: Trust,
    progress: bool,
    callbacks: Sequence[Callback],
    score: Scorer,
    track: Callable[[Config, Path], contextlib.AbstractContextManager[list[Callback]]],
) -> Run:
    """Does the work of `substrates_rl.train`.

    `score` runs the periodic evaluations, and `track` gives the callbacks of a logging service.
    """
    if not (isinstance(config, Config) or (resume and isinstance(config, Mapping))):
        raise InputError(f"train takes a Config(...) or Config.load(FILE), not {config!r}.")
    if callable(callbacks) or not all(map(callable, callbacks := list(callbacks))):
        raise InputError("callbacks must be a list of functions that take an update's metrics.")
    changes = changes_in(config)
    folder = Path(named).expanduser() if (named := out or changes.get("out")) else None
    with one_thread(), contextlib.ExitStack() as stack:
        checkpoint = None
        if resume:
            if folder is None or not folder.is_dir():
                raise InputError(f"--resume needs --out to name a run's folder, not {folder}.")
            stack.enter_context(lock_folder(folder))
            checkpoint = checkpoint_to_resume(folder, changes)
        if checkpoint and folder:
            resolved = resolve_resumed(folder, checkpoint, config, trust)
        else:
            refuse_oversized(config := as_config(config))
            resolved = resolve(config, trust=trust)
        check_memory(resolved)
        if not checkpoint:
            admit(resolved)
        stem = plugins.substrate_label(resolved.config.substrate).replace("/", "_")
        folder = folder or files.new_folder(Path("runs"), f"{stem}-")
        if not resume:
            stack.enter_context(lock_folder(folder))
        if not checkpoint:
            refuse_existing_run(folder)
        clean_folder(folder, checkpoint)
        for text in resolved.warnings():
            warnings.warn(text, stacklevel=2)
        stack.enter_context(_saying_how_to_go_on(folder))
        trainer = stack.enter_context(Trainer(resolved, checkpoint))
        if checkpoint:
            trainer.load_replay(folder)
        callbacks = [*stack.enter_context(track(resolved.config, folder)), *callbacks]
        if progress:
            callbacks = [
                stack.enter_context(
                    TrainingProgress(
                        resolved.config,
                        resolved.dimensions,
                        resolved.network.layout.parameters,
                        folder,
                    )
                ),
                *callbacks,
            ]
        _run_updates(trainer, folder, callbacks, score)
    return Run(folder, resolved.config)


def _run_updates(
    trainer: Trainer, folder: Path, callbacks: Sequence[Callback], score: Scorer
) -> None:
    config = trainer.resolved.config

    def save() -> float:
        save_checkpoint(folder, trainer.checkpoint(), config.keep_checkpoints)
        return trainer.seconds

    def finished() -> bool:
        progress = {"agent_steps": trainer.agent_steps, "seconds": trainer.seconds}
        return config.share_done(progress) >= 1

    with deferred_interrupts() as interrupted:
        pin_agents(folder, trainer.resolved.co_players.checkpoints, trainer.resolved.origin)
        saved_at = save()  # Before the rest, so that any folder with a run's files can be resumed.
        _write_records(trainer.resolved, folder)
        first_update = trainer.updates
        snapshotter, failure = Snapshotter(trainer, folder, score), None
        with MetricsLog(folder, trainer.agent_steps) as log:
            recent = [line for _, line in itertools.islice(lines_from_end(folder), _RECALLED)]
            health = Health(
                trainer.resolved.network.actions, config.learning.gamma, reversed(recent)
            )
            while not (finished() or failure is not None or interrupted.is_set()):
                line = trainer.update()
                line |= snapshotter.after_update(finished())
                log.write(line)
                try:
                    for concern in health.concerns(line, finished()):
                        warnings.warn(concern, TrainingWarning, stacklevel=3)
                    for callback in callbacks:
                        callback(line)
                except BaseException as error:  # sys.exit() too.
                    if isinstance(error, KeyboardInterrupt) and interrupted.is_set():
                        raise  # A second Ctrl-C stops at once.
                    failure = error
                if trainer.seconds - saved_at >= config.checkpoint_seconds:
                    log.sync()
                    saved_at = save()
            if trainer.seconds != saved_at:
                log.sync()
                save()
            if trainer.updates > first_update:
                trainer.save_replay(folder)
    if failure is not None and not isinstance(failure, StopTraining):
        raise failure
    if interrupted.is_set():
        raise KeyboardInterrupt(f"saved at {trainer.agent_steps:,} agent steps; {_go_on(folder)}")


def _write_records(resolved: ResolvedConfig, folder: Path) -> None:
    config, substrate = resolved.config, resolved.network.adapter.substrate
    co_players = resolved.co_players.checkpoints
    keep_copies(folder, config.as_dict(), substrate, co_players, resolved.origin)
    write_provenance(folder, resolved.provenance, resolved.sources)
    marks = {
        PRIVILEGED_MARK: config.observation.privileged,
        BOTS_MARK: resolved.provenance.trained_with_bots,
    }
    if content := resolved.sources["substrate"].get("content"):
        root = json.dumps(str(substrate.root))
        marks[f"# Plays the Melting Pot tree {root}, whose sha256 is {content}.\n"] = True
    text = "".join(mark for mark, applies in marks.items() if applies) + config.as_toml()
    files.write_atomically(folder / CONFIG_FILE, text.encode())


@contextlib.contextmanager
def _saying_how_to_go_on(folder: Path) -> Iterator[None]:
    try:
        yield
    except (RunError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
        if checkpoint_paths(folder):
            cause = f"{cause.rstrip('.')}. The last checkpoint is intact; you can {_go_on(folder)}"
        raise RunError(cause) from error


def _go_on(folder: Path) -> str:
    return f"continue with --resume --out {shlex.quote(str(folder))}"
