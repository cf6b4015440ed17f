import argparse

from substrates_rl.cli.shared_flags import add_list, add_one_scenario, add_resume


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_one_scenario(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    add_resume(parser)
    parser.add_argument("--episodes", default=1, metavar="N", help="(default: 1)")
    parser.add_argument("--max-steps", metavar="N", help="truncates each episode")
    add_list(parser, "--observe", "KEY", "(default: the population's)")
    parser.add_argument(
        "--allow-privileged", action="store_true", help="allow keys such as WORLD.RGB in --observe"
    )


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.recording import record

    print(f"Recording: {record(**vars(arguments), progress=True)}")
