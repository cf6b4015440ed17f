import argparse
import json

from substrates_rl.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list of objects")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.cli.diagnostics import PROBLEM, examine

    findings = examine()
    if arguments.json:
        print(
            json.dumps(
                [{"name": n, **finding._asdict()} for n, finding in findings.items()], indent=2
            )
        )
    else:
        for name, (status, found, advice) in findings.items():
            print(f"{status:8} {name:10} {found}" + f"\n{'':20}{advice}" * bool(advice))
    if problems := [name for name, finding in findings.items() if finding.status == PROBLEM]:
        raise RunError(f"these checks failed: {', '.join(problems)}.")
