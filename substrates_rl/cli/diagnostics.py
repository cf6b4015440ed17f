"""Checks the package's requirements on this machine, and says how to fix each that is missing.

Each check imports what it looks at, so that one broken part does not hide the others.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from substrates_rl._util import files
from substrates_rl._util.origins import local_path
from substrates_rl._util.terminal import as_size
from substrates_rl.cli.platforms import OLDEST_TORCH, Platform, engine_advice, torch_advice

OK, NOTE, PROBLEM = "ok", "note", "problem"  # A note limits what can be done; a problem stops work.
_LITTLE_SPACE = 10**9
_PLAY = (
    "from substrates_rl.engine.catalogue import load_substrate as load;"
    "s = load('lab2d/clean_up'); level = s.level(s.default_roles); level.reset(0);"
    "level.step([0] * len(s.default_roles)); level.observe('RGB', 0)"
)


class Finding(NamedTuple):
    status: str
    found: str
    advice: str = ""


def examine() -> dict[str, Finding]:
    findings = {}
    for name, check in _CHECKS.items():
        try:
            variable = f"SUBSTRATES_RL_{name.upper()}"
            local_path(os.environ.get(variable, ""), variable)  # This output is shared in issues.
            findings[name] = check()
        except Exception as error:
            cause = str(error) if isinstance(error, ValueError) else repr(error)
            findings[name] = Finding(PROBLEM, cause)
    return findings


def _engine() -> Finding:
    """Plays a level in a subprocess, because a wheel that does not suit the CPU can crash it."""
    here = Platform.current()
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    trial = subprocess.run(
        [sys.executable, "-P", "-c", _PLAY], capture_output=True, text=True, env=variables
    )
    if trial.returncode:
        cause = (trial.stderr.strip().splitlines() or [f"exit status {trial.returncode}"])[-1]
        return Finding(PROBLEM, f"dmlab2d does not run on {here}: {cause}", engine_advice(here))
    return Finding(OK, f"dmlab2d {importlib.metadata.version('dmlab2d')} plays a level on {here}")


def _cache() -> Finding:
    folder = files.cache_folder()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    advice = "Set SUBSTRATES_RL_CACHE to a folder that you can write to."
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(b"trial")
    except OSError as error:
        from substrates_rl.engine.content import content_at_hand

        status = NOTE if content_at_hand() else PROBLEM
        return Finding(status, f"cannot write to {folder}: {error.strerror}", advice)
    free = shutil.disk_usage(nearest).free
    if free < _LITTLE_SPACE:
        advice = "That may be too little for the bots; free some, or move SUBSTRATES_RL_CACHE."
        return Finding(NOTE, f"{folder}, with {as_size(free)} free", advice)
    return Finding(OK, f"{folder}, with {as_size(free)} free")


def _content() -> Finding:
    from substrates_rl.engine import content

    if (root := content.content_at_hand()) is None:
        advice = (
            "First use fetches it, as does `substrates-rl fetch content`. If this machine is "
            f"offline, {content.OFFLINE_STEPS}."
        )
        return Finding(NOTE, f"Melting Pot {content.VERSION} is not in the cache", advice)
    if content.tree_sha256(root) == content.TREE_SHA256:
        return Finding(OK, f"Melting Pot {content.VERSION}, in {root}")
    differs = f"{root} differs from Melting Pot {content.VERSION}"
    if os.environ.get("SUBSTRATES_RL_CONTENT"):
        return Finding(NOTE, differs, "For official scores, unset SUBSTRATES_RL_CONTENT.")
    return Finding(PROBLEM, differs, "Delete that folder, and run `substrates-rl fetch content`.")


def _bots() -> Finding:
    from substrates_rl.players import bot_files

    folder = bot_files.bots_folder()
    models = len(list(folder.glob(bot_files.MODELS))) if folder else 0
    if models >= bot_files.OFFICIAL_MODELS:
        return Finding(OK, f"{models} models, in {folder}")
    found = f"{models} of {bot_files.OFFICIAL_MODELS} models, in {folder}" if folder else "none"
    advice = "Scenarios whose bots are missing are skipped. Run `substrates-rl fetch bots`."
    return Finding(NOTE, found, advice)


def _baselines() -> Finding:
    from substrates_rl.evaluation.published import load_baselines

    if published := load_baselines():
        return Finding(OK, str(published.path))
    return Finding(NOTE, "none", "For normalised scores, run `substrates-rl fetch baselines`.")


def _machine() -> Finding:
    from substrates_rl.runtime.resources import usable_cores, usable_memory

    return Finding(OK, f"{usable_cores()} cores and {as_size(usable_memory())} can be used")


def _gpu() -> Finding:
    here = Platform.current()
    try:
        import torch
    except (ImportError, OSError) as error:
        return Finding(PROBLEM, f"torch does not load on {here}: {error}", torch_advice(here))
    if torch.__version__ < OLDEST_TORCH:  # torch's version string compares as a version.
        return Finding(PROBLEM, f"torch {torch.__version__} is too old", torch_advice(here))

    if count := torch.cuda.device_count():
        names = [torch.cuda.get_device_name(index) for index in range(count)]
        return Finding(OK, f"torch {torch.__version__} sees {', '.join(names)}; use --device cuda")
    if not shutil.which("nvidia-smi"):
        return Finding(OK, f"none, and none is needed (torch {torch.__version__})")
    advice = (
        "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        if torch.version.cuda
        else "For --device cuda, install a CUDA build of torch."
    )
    return Finding(
        NOTE, f"there is an NVIDIA driver, but torch {torch.__version__} sees no GPU", advice
    )


_CHECKS: dict[str, Callable[[], Finding]] = {
    "engine": _engine,
    "cache": _cache,
    "content": _content,
    "bots": _bots,
    "baselines": _baselines,
    "machine": _machine,
    "GPU": _gpu,
}
