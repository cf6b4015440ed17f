"""The memory of a full replay, and what n = 5 costs against n = 1."""

import argparse
import statistics

import psutil

import substrates_rl as srl
from benchmarks import measure
from benchmarks.turns import update_speeds
from substrates_rl.buffers.replay import Replay
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer

_STEPS = 1_000_000


def resident_bytes_when_full() -> tuple[int, int]:
    """Fills a replay with copies of one real rollout. Gives its steps, and the process's growth."""
    resolved = resolve(srl.Config(algorithm="dqn", workers=1, replay={"capacity": _STEPS}))
    assert resolved.dimensions.replay
    with Trainer(resolved) as trainer:
        trainer.update()
        before, replay = psutil.Process().memory_info().rss, Replay(resolved.dimensions.replay)
        while replay.steps < _STEPS:
            replay.append(trainer.buffer)
        return replay.steps, psutil.Process().memory_info().rss - before


def speed_ratios(algorithm: str, updates: int) -> list[float]:
    """Two trainers take turns, one update each."""
    configs = [
        srl.Config(algorithm=algorithm, replay={"n_steps": n, "warmup_steps": 0}) for n in (5, 1)
    ]
    return [five / one for five, one in zip(*update_speeds(configs, updates), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=10)
    updates, rows = parser.parse_args().updates, []
    for algorithm in ("dqn", "sac", "td3"):
        low, median, high = statistics.quantiles(speed_ratios(algorithm, updates))
        rows.append([algorithm, f"{median:.2f}", f"{low:.2f} to {high:.2f}"])
    measure.print_table(["Algorithm", "Speed at n = 5 over n = 1", "Quartiles"], rows)
    steps, size = resident_bytes_when_full()
    frames = steps * 88 * 88 * 3
    print(f"\n{steps:,} agent steps take {size / 1e6:.0f} MB; as frames, {frames / 1e9:.1f} GB.")
    print(measure.hardware())


if __name__ == "__main__":
    main()
