"""Schelling diagrams and cross-play."""

import json
from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from tests.helpers import tiny_config
from tests.players.test_measures import FORWARD, Script

# Each player has two apples ahead of it, which nobody else can reach.
LANES = {
    "substrate": "commons_harvest__open",
    "players": 3,
    "map": "WWWWWWW\nWAWAWAW\nWAWAWAW\nWQWQWPW\nWWWWWWW",
    "substrate_options": {"episode_length": 4, "Avatar.randomizeInitialOrientation": False},
    "episodes": 2,
}
ONE, TWO = Script({1: FORWARD}), Script({1: FORWARD, 2: FORWARD})


def diagram(cooperators, defectors, noise=0.0):
    sides = (
        [np.array([x - noise, x + noise * (1 + i)]) for i, x in enumerate(side)]
        for side in (cooperators, defectors)
    )
    return srl.Schelling(["c", "d"], *sides, {"episodes": 2})


@pytest.mark.parametrize(
    ("cooperators", "defectors", "expected"),
    [
        ([0, 3], [1, 5], (True, True, True)),  # The prisoner's dilemma.
        ([0, 4], [2, 2], (True, False, True)),  # The stag hunt.
        ([2, 3], [0, 5], (False, True, True)),  # Chicken.
        ([2, 4], [1, 3], (False, False, False)),  # Cooperating always pays.
        ([0, 1], [2, 3], (True, True, False)),  # Defecting is better for all.
        ([4, 3], [0, 5], (False, True, False)),  # Being exploited beats cooperating.
    ],
)
def test_the_classic_games_get_their_verdicts(cooperators, defectors, expected):
    found = diagram(cooperators, defectors)
    assert (found.fear, found.greed, found.dilemma, found.within_noise) == (*expected, False)
    assert found.verdict().startswith("It is a social") == found.dilemma


def test_a_verdict_within_noise_says_so():
    assert "play more episodes" in diagram([0, 3], [1, 5], noise=3).verdict()


def test_each_side_gets_its_own_returns():
    found = srl.schelling(ONE, TWO, **LANES)
    assert (found.cooperators, found.defectors, found.dilemma) == ([1, 1, 1], [2, 2, 2], False)
    assert srl.crossplay([ONE, TWO, "noop"], **LANES).returns == [[1] * 3, [2] * 3, [0] * 3]


def test_returns_are_indexed_by_the_other_cooperators(monkeypatch):
    from substrates_rl.evaluation.runner import EpisodeRunner

    play = EpisodeRunner.play

    def public_good(runner, batch):
        """Each cooperator pays 3, and gives every player 2."""
        return [
            record._replace(returns=(2.0 * gives.sum() - 3 * gives).tolist())
            for record in play(runner, batch)
            for gives in [np.array(record.policies) == "noop"]
        ]

    monkeypatch.setattr(EpisodeRunner, "play", public_good)
    found = srl.schelling("noop", "random", **LANES, workers=1)
    assert (found.cooperators, found.defectors, found.dilemma) == ([-1, 1, 3], [0, 2, 4], True)
    matrix = srl.crossplay(["noop", "random"], **LANES, workers=1).returns
    assert matrix == [[3, (1 - 1) / 2], [(4 + 2) / 2, 0]]


def test_the_commands_take_snapshots_and_write_their_files(cli):
    config = tiny_config(substrate_options={"episode_length": 5}, snapshot_steps=32)
    srl.train(config, "run")
    status, out, _ = cli(
        "crossplay",
        "run:run@all",
        "random",
        "--episodes",
        2,
        "--json",
        "--workers",
        1,
        "--out",
        "x",
    )
    found = json.loads(out)
    assert status == 0 and found["populations"] == ["run@32", "run@64", "random"]
    assert np.shape(found["returns"]) == (3, 3) and found["substrate_options"] == {
        "episode_length": 5
    }
    assert {path.suffix for path in Path("x").glob("crossplay.*")} == {
        ".json",
        ".csv",
        ".tex",
        ".png",
        ".pdf",
        ".svg",
    }
    assert "already holds" in cli("crossplay", "run", "--out", "x")[2]
    status, out, _ = cli("schelling", "run", "noop", "--episodes", 1, "--workers", 1)
    assert status == 0 and "no social dilemma" in out
    assert len(list(Path("runs/schelling").glob("*/schelling.pdf"))) == 1
    assert "takes two populations" in cli("schelling", "run@all", "noop")[2]
    scenario = srl.CustomScenario(background="run:run@all").resolve(config.substrate)
    assert scenario.background["default"] == ["run:run@32", "run:run@64"]


def test_all_needs_snapshots(kitchen_run):
    with pytest.raises(srl.InputError, match="--snapshot-steps"):
        srl.crossplay(f"{kitchen_run.path}@all")
