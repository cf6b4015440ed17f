"""What the stage timers say about more cores than this machine has."""

import argparse

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.metrics import STAGES
from substrates_rl.training.trainer import Trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cores", type=int, nargs="+", default=[8, 32], help="as many environments"
    )
    parser.add_argument("--updates", type=int, default=3)
    arguments = parser.parse_args()
    rows = []
    for cores in arguments.cores:
        resolved = resolve(srl.Config().replace(rollout={"envs": cores}))
        with Trainer(resolved) as trainer:
            _, *lines = (trainer.update() for _ in range(1 + arguments.updates))
        serial = sum(line["serial_seconds"] for line in lines) / len(lines)
        stages = sum(line[f"{stage}_seconds"] for line in lines for stage in STAGES)
        parallel = resolved.dimensions.workers * stages / len(lines)
        bound = (serial + parallel) / (serial + parallel / min(cores, resolved.dimensions.learners))
        rows.append(
            [
                cores,
                resolved.dimensions.learners,
                f"{parallel:.2f}",
                f"{serial:.4f}",
                f"{bound:.1f}×",
            ]
        )
    header = ["Environments and cores", "Rows to learn", "Workers' seconds", "Serial seconds"]
    measure.print_table([*header, "Amdahl's bound"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
