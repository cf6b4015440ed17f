import argparse

from substrates_rl.cli.shared_flags import Once, add_population, add_resume


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_population(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    add_resume(parser)
    parser.add_argument(
        "--scenario",
        action=Once,
        default="self_play",
        metavar="NAME|FILE",
        help="(default: self_play)",
    )
    parser.add_argument("--episodes", default=1, metavar="N", help="(default: 1)")
    parser.add_argument("--max-steps", metavar="N", help="truncates each episode")
    parser.add_argument(
        "--observe", nargs="+", action="extend", metavar="KEY", help="(default: the population's)"
    )
    parser.add_argument(
        "--allow-privileged", action="store_true", help="allow keys such as WORLD.RGB in --observe"
    )


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.recording import record

    print(f"Recording: {record(**vars(arguments), progress=True)}")
