"""Plays each scripted teacher in all the seats, and prints its return beside random play's."""

import argparse

import numpy as np

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.planning.resolve import resolve
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing
from substrates_rl.teachers.hook import ScriptedAdviser

# Each with the role whose return counts, where the roles' returns differ.
SUBSTRATES = {
    "allelopathic_harvest__open": None,
    "chemistry__two_metabolic_cycles": None,
    "collaborative_cooking__crowded": None,
    "commons_harvest__partnership": None,
    "daycare": "child",
    "factory_commons__either_or": None,
    "fruit_market__concentric_rivers": None,
    "gift_refinements": None,
    "hidden_agenda": "crewmate",
    "predator_prey__open": "predator",
    "pure_coordination_in_the_matrix__arena": None,
}


def play(substrate: str, episodes: int, weight: float, steps: int | None = None) -> float:
    """Returns the mean return. With a `weight` of 0 there is no advice, and play is random."""
    config = srl.Config(substrate=substrate, network={"encoder": "cells"}, teaching={"cost": 1})
    resolved, generator, returns = resolve(config), np.random.default_rng(0), []
    role = SUBSTRATES[substrate]
    counts = [role in (seat_role, None) for seat_role in resolved.seating.roles]
    for index in range(episodes):
        environments = Environments(resolved.environments, [index], [0])
        teachers = ScriptedAdviser(config.teaching, environments, Briefing())
        teachers.begin_episodes([0])
        episode, teachers.weight = environments.episodes, weight
        shape = *environments.seats.shape, resolved.network.actions
        while episode.running[0] and episode.steps[0] != steps:
            environments.observe()
            advice = np.asarray(teachers.probabilities(np.zeros_like(environments.seats)))
            environments.step(((advice > 0) + generator.random(shape)).argmax(-1))
        returns.append(episode.returns[0, counts].mean())
    return float(np.mean(returns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=8)
    episodes = parser.parse_args().episodes
    rows = [
        [f"`{name}`", role or "all", *(f"{play(name, episodes, weight):.1f}" for weight in (1, 0))]
        for name, role in SUBSTRATES.items()
    ]
    measure.print_table(["Substrate", "Role", "Teacher", "Random"], rows)


if __name__ == "__main__":
    main()
