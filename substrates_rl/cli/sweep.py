import argparse
from pathlib import Path

from substrates_rl._util.wording import counted
from substrates_rl.cli.shared_flags import add_scheduler, add_trust
from substrates_rl.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a config with a [sweep] table")
    parser.add_argument("--out", metavar="DIR", help="(default: runs/ and the file's name)")
    parser.add_argument("--trial", type=int, metavar="N", help="run only this one, counted from 0")
    parser.add_argument("--dry-run", action="store_true", help="check the trials, and list them")
    add_scheduler(parser)
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.analysis.report.report import report
    from substrates_rl.sweeps.sweep import sweep

    result = sweep(**vars(arguments), progress=True)
    if arguments.dry_run:
        for trial in result.trials:
            print(f"{trial['number']:5}  {trial['status']:8} {trial['label']}")
        print(f"{counted(len(result.trials), 'trial')}, in {result.path}")
        return
    print(f"Sweep: {result.path}")
    if arguments.trial is None and len(result.failed) < len(result.trials):
        print(f"Report: {report(result)}")
    if failed := result.failed:
        raise RunError(
            f"{len(failed)} of {counted(len(result.trials), 'trial')} failed, and the same "
            f"command tries them again. "
            f"Trial {failed[0]['number']} ({failed[0]['label']}): {failed[0]['error']}"
        )
