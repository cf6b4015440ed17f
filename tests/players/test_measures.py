from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from scenarios import measures
from substrates_rl.engine.catalogue import load_substrate
from tests.helpers import EXAMPLES, one_episode, tiny_config

COMMONS = "commons_harvest__open"
FORWARD, ZAP = 1, 7


class Script:
    def __init__(self, actions):
        self.actions = actions

    def initial_state(self):
        return 0

    def step(self, timestep, step):
        return self.actions.get(step + 1, 0), step + 1

    def close(self):
        pass


def test_the_formulas_on_an_episode_worked_out_by_hand():
    rewards = np.array([[1, 0, 0], [0, -1, 0], [3, 0, 0], [0, 2, -1]])
    assert measures.efficiency(rewards) == 4 / 4
    assert measures.sustainability(rewards) == ((1 + 3) / 2 + 4) / 2  # The third got nothing.
    assert measures.sustainability(-abs(rewards)) is None
    assert measures.peace(np.array([[1, 1, 1], [1, 0, 1], [1, 0, 0], [1, 1, 0]], bool)) == 8 / 4


def corridor(text, background, **options):
    """Both players face north, with the focal one at Q."""
    fixed = {"episode_length": 10, "Avatar.randomizeInitialOrientation": False}
    fixed["DensityRegrow.regrowthProbabilities"] = [0, 0, 0, 0]
    return srl.CustomScenario(
        substrate=COMMONS,
        players=2,
        map=text,
        background=background,
        substrate_options=fixed | options,
    )


def test_a_real_episode_with_known_apples():
    script = Script({2: FORWARD, 6: FORWARD})
    scenario = corridor("WWWWW\nWAWAW\nWAWAW\nWQWQW\nWPWPW\nWWWWW", "noop")
    [found] = srl.evaluate(script, scenario, episodes=1).scenarios
    assert found["focal_per_capita_return"] == 2
    assert [found[key] for key in ("efficiency", "equality", "peace")] == [2 / 10, 0.5, 2]
    assert found["sustainability"] == (2 + 6) / 2


def test_a_real_episode_with_a_known_zap():
    """Both fire north, and only the one in front is hit. It is away then and for four steps."""
    script = Script({3: ZAP})
    scenario = corridor("WWWWW\nWQWPW\nWQWPW\nWWWWW", script, **{"Zapper.framesTillRespawn": 4})
    [found] = srl.evaluate(script, scenario, episodes=1).scenarios
    assert found["peace"] == (2 * 10 - 5) / 10 and found["sustainability"] is None


@pytest.mark.parametrize("name", [COMMONS, "territory__rooms", "paintball__king_of_the_hill"])
def test_the_log_of_presence_agrees_with_asking_on_every_step(name):
    substrate, generator = load_substrate(name), np.random.default_rng(0)
    episode, asked, seats = one_episode(substrate), [], len(substrate.default_roles)
    while episode.running[0] and (episode.steps[0] < 200 or np.all(asked)):
        episode.actions[0] = generator.integers(len(substrate.action_set), size=seats)
        episode.step()
        asked.append(list(map(episode.batch.level(0, 1).is_present, range(seats))))
    assert episode.presence(0).tolist() == asked and not np.all(asked)


def test_peace_is_null_where_nobody_can_be_zapped(short_episodes):
    [found] = srl.evaluate("random", "coins:self_play", episodes=1, workers=1).scenarios
    assert found["peace"] is None and found["efficiency"] is not None


def test_a_users_measure_gets_the_whole_episode():
    def facts(trace):
        zaps = [
            step
            for step, events in enumerate(trace.events)
            for name, _ in events
            if name == "zap.source"
        ]
        return {
            "zap": zaps[0],
            "away": (~trace.present).sum(),
            "act": trace.actions[2, 0],
            "no": np.nan,
        }

    script = Script({3: ZAP})
    scenario = corridor("WWWWW\nWQWPW\nWQWPW\nWWWWW", script, **{"Zapper.framesTillRespawn": 4})
    result = srl.evaluate(script, scenario, episodes=1, measures=facts)
    found = {name: summary["mean"] for name, summary in result.scenarios[0]["measures"].items()}
    assert found == {"zap": 2, "away": 5, "act": ZAP, "no": None}
    assert result.rows()[0]["measure.away"] == 5


def test_measures_reach_the_metrics_the_report_and_a_resumed_run():
    config = tiny_config(COMMONS, players=2, substrate_options={"episode_length": 8}, steps=32)
    assert srl.train(config, "run").metrics[-1]["measures"] == {}
    changes = {"steps": 64, "measures": [f"{EXAMPLES}/my_measure.py:idleness"]}
    line = srl.train(changes, "run", resume=True).metrics[-1]
    assert 0 <= line["measures"]["idleness"] <= 1 and 1 < line["peace"] <= 2
    assert line["efficiency"] == pytest.approx(2 * line["per_capita_return"] / 8)
    page = srl.report("run").read_text()
    assert "Final idleness" in page and "Final training peace" in page


@pytest.mark.parametrize(
    ("body", "message"),
    [("return 'high'", "must return a number"), ("1 / 0", r"\(line 2\): ZeroDiv")],
)
def test_a_faulty_measure_is_named(body, message, short_episodes):
    Path("mine.py").write_text(f"def mine(trace):\n    {body}\n")
    with pytest.raises(srl.InputError, match=message):
        srl.evaluate("random", "coins:self_play", episodes=1, workers=1, measures="mine.py:mine")
