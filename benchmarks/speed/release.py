"""The working tree against a git revision, in turns."""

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

RELEASE = "ccf426c"
GROUPS = "standard", "avx2", "encoder", "slow", "substrates", "evaluation"
_USUAL_GROUPS = GROUPS[:3]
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


def unpacked(revision: str) -> Path:
    """Unpacks a revision beside the peers. It runs on this environment's dependencies."""
    command = ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"]
    found = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if found.returncode:
        raise SystemExit(
            f"{revision!r} is neither a git revision nor a group. The groups are "
            f"{', '.join(GROUPS)}."
        )
    commit = found.stdout.strip()  # The folder is named for the commit, since a branch moves.
    folder = REPOSITORY / ".venvs" / f"release-{commit[:12]}"
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        archive = subprocess.check_output(["git", "archive", commit], cwd=REPOSITORY)
        archives.unpack(archive, partial)
        partial.rename(folder)
    return folder


def standard_job(tree: Path) -> Path:
    """Each tree runs its copy of the job, since a config's keys may differ between revisions."""
    if not (found := next(tree.glob("benchmarks/**/standard_job.toml"), None)):
        raise SystemExit(f"{tree} has no standard_job.toml. Name a later revision.")
    return found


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


def _standard(flags: Sequence[object], variables: Mapping[str, str], tree: Path) -> Sample:
    return _train(["--config", standard_job(tree), "--steps", 13 * 8192, *flags], variables, tree)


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
    encoder = ["--encoder", f"{Path(__file__).with_name('user_encoder.py')}:PaperConvolutions"]
    names = melting_pot_names()
    return {
        "standard": {"The standard job": functools.partial(_standard, [], {})},
        "avx2": {"The standard job, held to AVX2": functools.partial(_standard, [], _AVX2)},
        "encoder": {"A user's encoder": functools.partial(_standard, encoder, {})},
        "slow": {name: _substrate(name) for name in names if name.startswith(_SLOW)},
        "substrates": {name: _substrate(name) for name in names},
        "evaluation": {name: functools.partial(_evaluate, name, episodes) for name in _SCENARIOS},
    }


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default=RELEASE, help=f"by default {RELEASE}")
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default the first 3")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=20, help="of each scenario")
    arguments = parser.parse_intermixed_args(words)
    if arguments.revision in GROUPS:  # The revision was left out.
        arguments.revision, arguments.groups = RELEASE, [arguments.revision, *arguments.groups]
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"{unknown[0]!r} is not one of the groups {', '.join(GROUPS)}")
    arguments.groups = arguments.groups or list(_USUAL_GROUPS)
    return arguments


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    trees = {"working tree": REPOSITORY, arguments.revision: unpacked(arguments.revision)}
    groups = _groups(arguments.episodes)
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
        measure.print_table(["Work", "Speed", "Ratio (range)", "Peak MB", "The revision's"], rows)
        print(f"\nGeometric mean: {statistics.geometric_mean(medians):.2f}×\n", flush=True)
    print(measure.hardware())


if __name__ == "__main__":
    main()
