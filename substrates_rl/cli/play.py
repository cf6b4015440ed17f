import argparse

from substrates_rl.cli.shared_flags import add_one_scenario


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_one_scenario(parser)
    parser.add_argument(
        "--seat", type=int, metavar="N", help="your focal seat (default: the first)"
    )
    parser.add_argument("--port", default=0, metavar="N", help="(default: any free one)")
    parser.add_argument(
        "--pace", default=6, metavar="N", help="steps a second; 0 is one for each key (default: 6)"
    )
    parser.add_argument("--out", metavar="DIR", help="a new folder for a recording")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.browser.play import play

    returns = play(**vars(arguments))
    print(f"Your returns: {', '.join(f'{total:g}' for total in returns) or 'none'}")
    if arguments.out:
        print(f"Recording: {arguments.out}")
