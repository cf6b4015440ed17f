import argparse
import json
import sys
from pathlib import Path

from substrates_rl.cli.output import printing_aside


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("substrates", nargs="+", metavar="SUBSTRATE", help="names, or `all`")
    parser.add_argument("--sprite-size", default=1, metavar="1|2|4", help="(default: 1)")
    parser.add_argument("--steps", default=600, metavar="N", help="of random play (default: 600)")
    parser.add_argument("--seed", default=0, metavar="N", help="(default: 0)")
    parser.add_argument(
        "--out", type=Path, default="runs/audits", metavar="DIR", help="(default: runs/audits)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the text")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.audits.audit import audit
    from substrates_rl.audits.text import describe

    options = {name: value for name, value in vars(arguments).items() if name != "json"}
    with printing_aside():
        results = audit(**options, progress=True)
    if arguments.json:
        print(json.dumps(results, indent=2))
        print(f"Pictures: {arguments.out}", file=sys.stderr)
    else:
        print("\n\n".join(map(describe, results)))
