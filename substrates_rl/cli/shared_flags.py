"""Flags that several commands take."""

import argparse


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="FILE.py",
        help="let a stored run import this file, which it was built with",
    )


def add_population(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "population",
        metavar="RUN|random|FILE.py:factory",
        help="a run (or RUN@STEP, RUN@best), the random policy, or a function that makes policies",
    )
    parser.add_argument("--substrate", metavar="NAME", help="the substrate (default: the run's)")
    parser.add_argument("--seed", default=0, metavar="N", help="fixes the episodes (default: 0)")
    parser.add_argument("--bots", metavar="DIR", help="the official bots, if not the fetched ones")
    add_trust(parser)


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on this Dask cluster, and not on this machine"
    )
