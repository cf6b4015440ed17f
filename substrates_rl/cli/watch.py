import argparse

from substrates_rl.cli.shared_flags import add_one_scenario


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_one_scenario(parser)
    parser.add_argument("--out", required=True, metavar="FILE.gif|FILE.mp4")
    parser.add_argument("--seat", type=int, metavar="N", help="the focal seat whose view is shown")
    parser.add_argument(
        "--allow-privileged",
        action="store_true",
        help="has no effect: a privileged run is always recorded, and labelled",
    )
    parser.add_argument(
        "--decisions", action="store_true", help="show that agent's value and action probabilities"
    )
    parser.add_argument("--max-steps", default=500, metavar="N", help="(default: 500)")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.video import watch

    print(f"Video: {watch(**vars(arguments))}")
