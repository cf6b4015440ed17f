"""Logs a run's config, metrics and video to Weights & Biases."""

import contextlib
import importlib.util
import secrets
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError, RunError
from substrates_rl.evaluation.video import watch
from substrates_rl.runs.folder import Run
from substrates_rl.runs.metrics_log import scalars
from substrates_rl.training.loop import Callback

ID_FILE = "wandb_id.txt"
VIDEO_FILE = "self_play.mp4"


@contextlib.contextmanager
def tracked(config: Config, folder: Path) -> Iterator[list[Callback]]:
    """Yields the callbacks that log each update, and logs a video once training has ended."""
    if not config.wandb:
        yield []
        return
    if importlib.util.find_spec("wandb") is None:
        raise InputError("--wandb needs its client: pip install 'substrates-rl[wandb]'.")
    import wandb

    if not (id_file := folder / ID_FILE).exists():
        files.write_atomically(id_file, secrets.token_hex(8).encode())
    try:
        run = wandb.init(
            project=config.wandb,
            id=id_file.read_text().strip(),
            name=folder.resolve().name,
            dir=folder,
            resume="allow",
            reinit="create_new",  # The user's script may have a run of its own.
            settings=wandb.Settings(console="off", quiet=True),
        )
    except (wandb.Error, ValueError) as error:
        raise InputError(
            f"cannot log to Weights & Biases: {str(error).rstrip('.')}. Check the project's name "
            "and `wandb login`, or set WANDB_MODE=offline."
        ) from error
    with run:
        run.config.update(config.as_dict(), allow_val_change=True)
        # Not wandb's own step, which refuses the steps that a resumed run has to redo.
        run.define_metric("*", step_metric="agent_steps")
        steps: list[int] = []

        def log(line: Mapping[str, Any]) -> None:
            steps[:] = [line["agent_steps"]]
            run.log(scalars(line))

        yield [log]
        try:
            if steps:
                video = watch(Run(folder, config), folder / VIDEO_FILE)
                run.log(
                    {"agent_steps": steps[0], "self_play": wandb.Video(str(video), format="mp4")}
                )
        except (InputError, RunError) as error:
            warnings.warn(f"no video was logged: {error}", stacklevel=1)
