import argparse

from substrates_rl.cli.config_flags import add_config, read_config

add_arguments = add_config


def run(arguments: argparse.Namespace) -> None:
    config = read_config(arguments)

    from substrates_rl.training.check import check

    print("\n".join(check(config, arguments.trust)))
