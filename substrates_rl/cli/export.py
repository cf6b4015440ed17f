import argparse

from substrates_rl.cli.shared_flags import add_trust


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("population", metavar="RUN", help="a run, RUN@STEP, RUN@best or zoo:NAME")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.exports.export import export

    print(f"Policy: {export(**vars(arguments)) / 'policy.py'}")
