import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="runs, sweeps, or folders of them"
    )
    parser.add_argument(
        "--out", metavar="FILE.html", help="(default: report.html in the first DIR)"
    )
    parser.add_argument("--steps", metavar="N", help="compare the runs as they were at this step")
    parser.add_argument(
        "--figures", metavar="DIR", help="also write plots as PDF and SVG, tables as CSV and LaTeX"
    )


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.analysis.report.report import report

    print(f"Report: {report(**vars(arguments))}")
