"""Most models are not at hand for tests, but every puppeteer is."""

import numpy as np

from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream
from substrates_rl.players.bot_team import BotTeam
from substrates_rl.players.episodes import Seat
from substrates_rl.players.selection import all_official
from tests.helpers import one_episode, random_actions


class GoalRecorder:
    """Stands in for a puppet's model."""

    vision = None

    def __init__(self):
        self.goals = []

    def initial_state(self, seeds):
        return []

    def empty_inputs(self, seats):
        return {"GOAL": [None] * seats}

    def step(self, inputs, state, features):
        self.goals += inputs["GOAL"]
        return [0] * len(inputs["GOAL"]), state


def test_every_puppeteer_finds_its_observations_and_picks_one_goal():
    configs = import_upstream(content_root(), "configs.bots").BOT_CONFIGS
    puppets = {name: bot.substrate for name, bot in configs.items() if bot.puppeteer_builder}
    model = GoalRecorder()
    for substrate in map(load_substrate, sorted(set(puppets.values()))):
        episode = one_episode(substrate, sprite_size=8)
        seats = [Seat(episode, 0, 0, name) for name in puppets if puppets[name] == substrate.name]
        players = BotTeam(model, configs, substrate).players(episode)
        players.add(seats)
        for actions in random_actions(substrate, 20):
            players.act()
            episode.actions[:] = actions
            episode.step()
    assert len(model.goals) == 213 * 20
    assert all(np.count_nonzero(goal) == goal.sum() == 1 for goal in model.goals)


def test_every_official_seating_that_is_not_the_default_builds():
    seatings = {(scenario.substrate, scenario.roles) for scenario in all_official().values()}
    for name, roles in sorted(seatings):
        substrate = load_substrate(name)
        if roles != substrate.default_roles:
            episode = one_episode(substrate, roles, 8)
            episode.step()
            found = episode.batch.level(0, 8).observation_specs()
            for key, spec in substrate._config.timestep_spec.observation.items():
                assert found[key].shape == spec.shape, (name, roles, key)
