"""The working tree against release 0.1.0, in turns.

python -m benchmarks.release [standard avx2 encoder slow substrates evaluation]
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from unittest import mock

from benchmarks import measure
from benchmarks.measure import REPOSITORY, Sample
from substrates_rl._util import archives
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names

RELEASE = "4b47ec4"
_STANDARD = ["--config", str(Path(__file__).with_name("standard_job.toml"))]
_SLOW = ("chemistry", "daycare", "factory", "gift_refinements", "territory__inside_out")
_SCENARIOS = (
    *("allelopathic_harvest__open_0", "boat_race__eight_races_0", "clean_up_0", "coins_0"),
    *("collaborative_cooking__cramped_0", "commons_harvest__open_0", "coop_mining_0"),
    *(
        "paintball__king_of_the_hill_0",
        "prisoners_dilemma_in_the_matrix__arena_0",
        "gift_refinements_0",
    ),
)
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+sse4.2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
Job = Callable[[Path], Sample]  # Takes the source tree to run.


@functools.cache
def _release() -> Path:
    """Unpacks the release beside the peers. It runs on this environment's dependencies."""
    folder = REPOSITORY / ".venvs" / f"release-{RELEASE}"
    if not folder.is_dir():
        command = ["git", "archive", RELEASE, "substrates_rl", "encoders", "scenarios"]
        archives.unpack(subprocess.check_output(command, cwd=REPOSITORY), folder)
    return folder


def _run(tree: Path, arguments: Sequence[object], variables: Mapping[str, str]) -> measure.Finished:
    with mock.patch.dict(os.environ, {**variables, "PYTHONPATH": str(tree)}):
        return measure.run([sys.executable, "-P", "-m", "substrates_rl", *arguments])


def _train(flags: Sequence[object], variables: Mapping[str, str], tree: Path) -> Sample:
    """Agent steps a second after the first update, with the resets that fall in that time."""
    with tempfile.TemporaryDirectory() as out:
        finished = _run(tree, ["train", *flags, "--out", out], variables)
        first, *_, last = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
    steps, seconds = (last[key] - first[key] for key in ("agent_steps", "seconds"))
    return Sample(steps / seconds, finished.peak_bytes)


def _substrate(name: str) -> Job:
    """Twelve updates after the first, in which a typical episode ends once."""
    steps = 13 * 8 * 128 * len(load_substrate(name).default_roles)
    return functools.partial(_train, [name, "--steps", steps], {})


def _evaluate(scenario: str, episodes: int, tree: Path) -> Sample:
    """Episodes a second, for the whole command."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--scenario", scenario, "--episodes", episodes, "--out", out]
        finished = _run(tree, ["evaluate", "random", *flags], {})
    return Sample(episodes / finished.seconds, finished.peak_bytes)


def _groups(episodes: int) -> dict[str, dict[str, Job]]:
    standard = [*_STANDARD, "--steps", 13 * 8192]
    encoder = ["--encoder", f"{REPOSITORY}/benchmarks/own_encoder.py:PaperConvolutions"]
    names = melting_pot_names()
    return {
        "standard": {"The standard job": functools.partial(_train, standard, {})},
        "avx2": {"The standard job, held to AVX2": functools.partial(_train, standard, _AVX2)},
        "encoder": {"A user's encoder": functools.partial(_train, [*standard, *encoder], {})},
        "slow": {name: _substrate(name) for name in names if name.startswith(_SLOW)},
        "substrates": {name: _substrate(name) for name in names},
        "evaluation": {name: functools.partial(_evaluate, name, episodes) for name in _SCENARIOS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["standard", "avx2", "encoder"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=20, help="of each scenario")
    arguments = parser.parse_args()
    groups, trees = _groups(arguments.episodes), {"ours": REPOSITORY, "release": _release()}
    for name in arguments.groups:
        rows, medians = [], []
        for tree in trees.values():  # Compiles the kernels.
            _run(tree, ["check", "coins"], _AVX2 if name == "avx2" else {})
        for label, job in groups[name].items():
            print(label, flush=True)
            sides = {side: functools.partial(job, tree) for side, tree in trees.items()}
            ours, theirs = measure.alternate(sides, arguments.repeats).values()
            medians.append(
                statistics.median(a.speed / b.speed for a, b in zip(ours, theirs, strict=True))
            )
            peaks = map(measure.peak_megabytes, (ours, theirs))
            rows.append(
                [label, f"{measure.median_speed(ours):,.5g}", measure.ratio(ours, theirs), *peaks]
            )
        measure.print_table(["Work", "Speed", "Ratio (range)", "Peak MB", "The release's"], rows)
        print(f"\nGeometric mean: {statistics.geometric_mean(medians):.2f}×\n", flush=True)
    print(measure.hardware())


if __name__ == "__main__":
    main()
