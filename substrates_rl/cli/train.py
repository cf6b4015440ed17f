import argparse
from pathlib import Path

from substrates_rl.cli.config_flags import add_config_flags, config_values
from substrates_rl.cli.shared_flags import add_trust
from substrates_rl.training.config import Config, merge, read_config_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUBSTRATE] [--config FILE] [--resume] [FLAG ...]"
    parser.add_argument("name", nargs="?", metavar="SUBSTRATE", help="see `substrates-rl list`")
    parser.add_argument("--config", type=Path, metavar="FILE", help="TOML; flags override it")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    add_trust(parser)
    add_config_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    values = read_config_file(arguments.config) if arguments.config else {}
    values = merge(values, config_values(arguments))
    if arguments.name is not None:
        values["substrate"] = arguments.name
    config = Config(**values)

    from substrates_rl.training.curve import draw_learning_curve
    from substrates_rl.training.loop import train

    finished = train(config, resume=arguments.resume, trust=arguments.trust, progress=True)
    print(f"Run: {finished.path}\nLearning curve: {draw_learning_curve(finished)}")
