import argparse
import json

from substrates_rl.cli import train
from substrates_rl.cli.config_flags import read_config, read_values
from substrates_rl.cli.output import printing_aside
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the text")
    train.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    config = read_values(arguments) if arguments.resume else read_config(arguments)

    from substrates_rl.planning.oversize import refuse_oversized
    from substrates_rl.planning.plan import plan
    from substrates_rl.planning.plan_text import describe

    if isinstance(config, Config):
        refuse_oversized(config)
    with printing_aside():
        planned = plan(config, resume=arguments.resume, trust=arguments.trust)
    print(json.dumps(planned.as_dict(), indent=2) if arguments.json else describe(planned))
    if planned.misfit:
        raise InputError(planned.misfit)
