"""`train`: from a config to a finished run's folder."""

import contextlib
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl import files
from substrates_rl.agents.checkpoint import load_checkpoint, save_checkpoint
from substrates_rl.errors import InputError
from substrates_rl.training.config import BOTS_MARK, PRIVILEGED_MARK, Config
from substrates_rl.training.job import Job
from substrates_rl.training.keeper import Keeper
from substrates_rl.training.log import MetricsLog
from substrates_rl.training.progress import TrainingProgress
from substrates_rl.training.resume import refuse_conflicts, resumed_config
from substrates_rl.training.run import CONFIG_FILE, Run, claim, refuse_existing_run
from substrates_rl.training.starting_point import starting_point
from substrates_rl.training.trainer import Trainer
from substrates_rl.trust import Trust

Callback = Callable[[Mapping[str, Any]], object]


def train(
    config: Config,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    trust: Trust = (),
    progress: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Trains until `config.steps` or `config.seconds`, whichever comes first.

    `out` overrides `config.out`. With `resume`, the run there goes on from its newest checkpoint:
    fields left out of `config` keep their stored values, and the budget is the run's total.
    Each callback gets every update's metrics. Ctrl-C and SIGTERM save, and then raise
    KeyboardInterrupt.
    """
    folder = Path(out).expanduser() if out else config.out and config.out.expanduser()
    with contextlib.ExitStack() as stack:
        checkpoint = None
        if resume:
            if folder is None or not folder.is_dir():
                raise InputError(f"--resume needs --out to name a run's folder, not {folder}.")
            stack.enter_context(claim(folder))
            checkpoint = load_checkpoint(folder)
            job = Job(resumed_config(checkpoint, config, trust), trust=trust)
            refuse_conflicts(checkpoint, job.config)
        else:
            job = Job(config, trust=trust)
            starting_point(job)  # A misfit is refused before there is a folder.
            stem = f"{job.substrate.name.replace('/', '_')}-"
            folder = folder or files.new_folder(Path("runs"), stem)
            stack.enter_context(claim(folder))
            refuse_existing_run(folder)
        for text in job.warnings():
            warnings.warn(text, stacklevel=2)
        trainer = stack.enter_context(Trainer(job, checkpoint))
        if progress:
            callbacks = [stack.enter_context(TrainingProgress(job, folder)), *callbacks]
        _run_updates(trainer, folder, callbacks)
    return Run(folder, job.config)


def _run_updates(trainer: Trainer, folder: Path, callbacks: Sequence[Callback]) -> None:
    config = trainer.job.config

    def save() -> float:
        save_checkpoint(folder, trainer.checkpoint(), config.keep_checkpoints)
        return trainer.seconds

    def finished() -> bool:
        return (
            config.share_done({"agent_steps": trainer.agent_steps, "seconds": trainer.seconds}) >= 1
        )

    saved_at = save()  # First of all, so that any folder with a config can be resumed.
    mark = PRIVILEGED_MARK * config.observation.privileged + BOTS_MARK * trainer.trained_with_bots
    files.write_atomically(folder / CONFIG_FILE, (mark + config.as_toml()).encode())
    keeper = Keeper(trainer, folder)
    with MetricsLog(folder, trainer.agent_steps) as log, _deferred_interrupts() as interrupted:
        while not finished() and not interrupted.is_set():
            line = trainer.update()
            line |= keeper.after_update(finished())
            log.write(line)
            if trainer.seconds - saved_at >= config.checkpoint_seconds:
                saved_at = save()
            for callback in callbacks:
                callback(line)
        if trainer.seconds != saved_at:
            save()
    if interrupted.is_set():
        raise KeyboardInterrupt(
            f"saved at {trainer.agent_steps:,} agent steps; go on with --resume --out {folder}"
        )


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """The first signal lets the update end, so that it can be saved; a second stops at once."""
    interrupted = threading.Event()

    def handle(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
