import argparse

from substrates_rl.cli.config_flags import add_config, read_config, read_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--resume", action="store_true", help="continue the run in --out")
    add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    config = read_values(arguments) if arguments.resume else read_config(arguments)

    from substrates_rl.analysis.learning_curve import draw_learning_curve
    from substrates_rl.api import train

    finished = train(config, resume=arguments.resume, trust=arguments.trust, progress=True)
    print(f"Run: {finished.path}\nLearning curve: {draw_learning_curve(finished)}")
