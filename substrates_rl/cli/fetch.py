import argparse
from pathlib import Path

from substrates_rl.errors import unknown_name

_KINDS = ("content", "bots", "baselines")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", metavar="|".join(_KINDS))
    parser.add_argument(
        "--from",
        dest="source",
        metavar="PATH",
        help="a file or folder to take it from; for bots and baselines also a mirror's URL",
    )


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.engine.content import fetch_content
    from substrates_rl.evaluation.published import fetch_baselines
    from substrates_rl.players import bot_files

    if arguments.kind not in _KINDS:
        raise unknown_name("thing to fetch", arguments.kind, _KINDS)
    if arguments.kind == "content":
        path = fetch_content(Path(arguments.source).expanduser() if arguments.source else None)
    else:
        fetch = bot_files.fetch_bots if arguments.kind == "bots" else fetch_baselines
        path = fetch(arguments.source)
    print(f"{arguments.kind}: {path}")
