"""Learning on a GPU against the CPU, in turns. Environments and acting stay on the CPU."""

import argparse

import substrates_rl as srl
from benchmarks import measure
from benchmarks.speed.launches import VARIANTS, standard_job
from benchmarks.turns import update_speeds


def _compare(config: srl.Config, device: str, updates: int) -> list[str]:
    configs = [config.replace(device=name) for name in ("cpu", device)]
    cpu, gpu = (
        [measure.Sample(speed, 0) for speed in of_device]
        for of_device in update_speeds(configs, updates, warm_up=2)
    )
    speeds = (f"{measure.median_speed(samples):,.0f}" for samples in (cpu, gpu))
    return [*speeds, measure.ratio(gpu, cpu)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--envs", type=int, nargs="+", default=[8, 64])
    parser.add_argument("--updates", type=int, default=5)
    arguments = parser.parse_args()
    rows = []
    for envs in arguments.envs:
        for label, changes in VARIANTS.items():
            config = standard_job(changes | {"rollout": {"envs": envs}})
            rows.append([label, envs, *_compare(config, arguments.device, arguments.updates)])
            print(*rows[-1], flush=True)
    measure.print_table(["Job", "Environments", "CPU", arguments.device, "Ratio (range)"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
