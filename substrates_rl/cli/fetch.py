import argparse
import tempfile
from pathlib import Path

from substrates_rl._util.addresses import without_secrets
from substrates_rl._util.origins import is_url, local_copy, local_path
from substrates_rl.errors import unknown_name

_KINDS = ("content", "bots", "baselines")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", metavar="|".join(_KINDS))
    parser.add_argument(
        "--from",
        dest="source",
        metavar="PATH",
        help="a file, a folder or a mirror's URL to take it from",
    )


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.published import fetch_baselines
    from substrates_rl.players import bot_files

    if arguments.kind not in _KINDS:
        raise unknown_name("thing to fetch", without_secrets(arguments.kind), _KINDS)
    if arguments.kind == "content":
        path = _fetch_content(arguments.source)
    else:
        fetch = bot_files.fetch_bots if arguments.kind == "bots" else fetch_baselines
        path = fetch(arguments.source)
    print(f"{arguments.kind}: {path}")


def _fetch_content(source: str | None) -> Path:
    from substrates_rl.engine.content import fetch_content

    if source and is_url(source):
        with tempfile.TemporaryDirectory() as scratch:
            return fetch_content(local_copy(source, Path(scratch)))
    return fetch_content(local_path(source, "--from") if source else None)
