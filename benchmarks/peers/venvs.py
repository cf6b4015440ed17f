"""A virtual environment for each peer, under .venvs/. None is a dependency of the product."""

import subprocess
import venv
from pathlib import Path

from benchmarks.measure import REPOSITORY
from substrates_rl.engine.content import content_root

_MELTING_POT = "dmlab2d dm-tree absl-py immutabledict ml-collections networkx reactivex chex"
_REQUIREMENTS = {
    "tensorflow": f"{_MELTING_POT} tensorflow-cpu opencv-python-headless pandas",
    "sample_factory": f"{_MELTING_POT} sample-factory==2.1.1 numpy<2 gymnasium<1",
    "sb3": f"{_MELTING_POT} sb3-contrib",
}


def peer_command(peer: str, script: str, *arguments: object) -> list[object]:
    """The command for a script of `benchmarks.peers`, whose first argument is the content."""
    return [_python(peer), "-m", f"benchmarks.peers.{script}", content_root(), *arguments]


def _python(peer: str) -> Path:
    folder, wanted = REPOSITORY / ".venvs" / peer, _REQUIREMENTS[peer]
    python, stamp = folder / "bin/python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {peer} into {folder}...", flush=True)
        venv.create(folder, with_pip=True, clear=True)
        pip = [str(python), "-m", "pip", "install", "-q", "--no-compile"]
        subprocess.run(
            [*pip, "-c", str(REPOSITORY / "constraints.txt"), *wanted.split()], check=True
        )
        stamp.write_text(wanted)
    return python
