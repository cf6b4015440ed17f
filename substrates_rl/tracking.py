"""Logs a run's config, metrics and video to Weights & Biases."""

import contextlib
import importlib.util
import json
import os
import secrets
import socket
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
HOME_FILE = "wandb_home.json"  # The folder to which the id was given.
VIDEO_FILE = "self_play.mp4"
_SETTINGS = ("MODE", "ENTITY", "RUN_GROUP", "JOB_TYPE", "TAGS", "NOTES", "ERROR_REPORTING")


@contextlib.contextmanager
def tracked(config: Config, folder: Path) -> Iterator[list[Callback]]:
    """Yields the callbacks that log each update, and logs a video once training has ended."""
    if not config.wandb:
        yield []
        return
    if importlib.util.find_spec("wandb") is None:
        raise InputError("--wandb needs its client: pip install 'substrates-rl[wandb]'.")
    import wandb

    try:
        run = wandb.init(
            project=config.wandb,
            id=run_id(folder),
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


def run_id(folder: Path) -> str:
    """Returns the run's id in wandb. A folder keeps its id when it moves, and a copy gets a new."""
    id_file, status = folder / ID_FILE, folder.stat()
    if not (id_file.exists() and os.environ.get(files.MIRROR_VARIABLE)):  # Not a cluster's loan.
        disk = f"{socket.gethostname()}:{status.st_dev}"
        home = {"path": str(folder.resolve()), "disk": disk, "inode": status.st_ino}
        if not id_file.exists() or _is_copy(folder, home):
            files.write_atomically(id_file, secrets.token_hex(8).encode())
        files.write_atomically(folder / HOME_FILE, json.dumps(home).encode())
    return id_file.read_text().strip()


def settings_to_pass_on() -> dict[str, str]:
    """Returns wandb's variables that a cluster's worker must follow. The key is not among them."""
    names = [f"WANDB_{name}" for name in _SETTINGS]
    return {name: os.environ[name] for name in names if name in os.environ}


def _is_copy(folder: Path, home: Mapping[str, Any]) -> bool:
    try:
        earlier = json.loads((folder / HOME_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    if earlier["path"] == home["path"]:
        return False
    if earlier["disk"] == home["disk"]:  # There a move keeps the inode.
        return bool(earlier["inode"] != home["inode"])
    with contextlib.suppress(OSError):
        original, ours = Path(earlier["path"], ID_FILE), folder / ID_FILE
        return not original.samefile(ours) and original.read_text() == ours.read_text()
    return False
