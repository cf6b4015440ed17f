"""Changing a game without a fork: options, players and maps."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import in_proportion
from tests.helpers import EXAMPLES, KITCHEN, TINY_FLAGS, tiny_config

COMMONS, DUEL = "commons_harvest__open", "prisoners_dilemma_in_the_matrix__repeated"
ORCHARD = "WWWWWWW\nWQPAPQW\nWPAAAPW\nWWWWWWW\n"


def play(env, steps, seed=0):
    """Returns each step's summed reward under random actions, until the episode ends."""
    generator, rewards = np.random.default_rng(seed), []
    timestep, count = env.reset(), env.action_spec()[0].num_values
    while not timestep.last() and len(rewards) < steps:
        timestep = env.step(generator.integers(count, size=len(env.roles)))
        rewards.append(sum(timestep.reward))
    return rewards


@pytest.mark.parametrize("name", [*srl.substrate_names(), str(EXAMPLES / "marsh.py")])
def test_every_substrate_lists_options_that_it_accepts(name, cli):
    status, out, _ = cli("list", "options", "--substrate", name, "--json")
    defaults = {option["name"]: option["default"] for option in json.loads(out)}
    assert status == 0 and defaults["episode_length"] >= 300
    assert load_substrate(name, defaults) is load_substrate(name)


@pytest.mark.parametrize("name", ["coins", DUEL, "lab2d/clean_up", str(EXAMPLES / "marsh.py")])
def test_each_kind_of_substrate_obeys_episode_length(name):
    level = load_substrate(name, {"episode_length": 2}).level(load_substrate(name).default_roles)
    level.reset(0)
    assert [level.step(np.zeros(len(level.rewards), int)).name for _ in "ab"] == [
        "RUNNING",
        "TRUNCATED",
    ]


def test_defaults_come_from_the_config_the_components_and_the_lua():
    assert load_substrate(DUEL).option_defaults()["TheMatrix.matrix"] == [[3, 0], [5, 1]]
    assert load_substrate("coins").option_defaults()["min_width"] == 10
    assert load_substrate(COMMONS).option_defaults()["Zapper.removeHitPlayer"] is True
    daycare = load_substrate("daycare").option_defaults()
    assert (daycare["child.Eating.appleReward"], daycare["parent.Eating.appleReward"]) == (0, 1)


def test_regrowth_and_rewards_change_the_game():
    def harvest(**options):
        options = {name.replace("__", "."): value for name, value in options.items()}
        return sum(
            play(srl.make(COMMONS, players=2, map=ORCHARD, substrate_options=options, seed=0), 150)
        )

    rates = "DensityRegrow__regrowthProbabilities"
    assert harvest(**{rates: [0, 0, 0, 0]}) == 4  # The map has four apples.
    assert harvest(**{rates: (0, 0, 0, 0)}, Edible__rewardForEating=np.float32(2.5)) == 10
    assert harvest(**{rates: np.ones(4)}) > 10


def test_an_option_of_one_role_leaves_the_other_alone():
    changed = load_substrate("daycare", {"child.Eating.appleReward": 7})
    settings = changed.settings(changed.default_roles, 0)
    assert sorted(x for key, x in settings.items() if key.endswith(".appleReward")) == ["1", "7"]
    assert pickle.loads(pickle.dumps(changed)).settings(changed.default_roles, 0) == settings


def test_a_config_field_and_a_map_reach_a_builder_that_uses_them():
    small = {"min_width": 5, "max_width": 5, "min_height": 5, "max_height": 5}
    env = srl.make("coins", substrate_options=small)
    env.reset()
    assert env.render().shape == (56, 56, 3)
    rows = load_substrate(KITCHEN).map_text()[0].splitlines()
    env = srl.make(KITCHEN, map="\n".join([rows[0], rows[1], *rows[1:]]))
    env.reset()
    assert len(env.render()) == 8 * (len(rows) + 1)
    stock = srl.make("coins")
    stock.reset()
    assert stock.render().shape == (136, 136, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_length": 2}, "did you mean 'Zapper.beamLength'"),
        ({"regrowth": 0.1}, "did you mean 'DensityRegrow.regrowthProbabilities'"),
        ({"episode_lenght": 9}, "did you mean 'episode_length'"),
        ({"episode_length": 0}, "whole number from 1"),
        ({"episode_length": True}, "must be a number"),
        ({"Zapper.beamLength": "far"}, 'must be a number, not "far". Its default is 3'),
        ({"Zapper.beamLength": 2.5}, "whole number"),
        ({"Zapper.removeHitPlayer": 0}, "true or false"),
        ({"DensityRegrow.regrowthProbabilities": 0.1}, "must be a list"),
        ({"DensityRegrow.regrowthProbabilities": [0, 5]}, "from 0 to 1"),
        ({"Avatar.speed": -3}, "cannot be played with Avatar.speed = -3"),
    ],
)
def test_a_wrong_option_gets_the_right_one(options, message):
    with pytest.raises(srl.InputError, match=message):
        srl.make(COMMONS, substrate_options=options)


def test_a_matrix_keeps_its_shape():
    with pytest.raises(srl.InputError, match="a list of 2 lists"):
        srl.make(DUEL, substrate_options={"TheMatrix.matrix": [[1, 2, 3], [4]]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_file_works_as_editors_save_it(encoding):
    Path("map.txt").write_bytes(f"\n{ORCHARD}\n\n".replace("\n", "\r\n").encode(encoding))
    assert srl.Config(substrate=COMMONS, map="map.txt").map == ORCHARD


def test_a_wrong_map_is_explained():
    with pytest.raises(srl.InputError, match=r"'\?' \(row 2, column 4\).*list map"):
        srl.make(COMMONS, map=ORCHARD.replace("A", "?", 1))
    with pytest.raises(srl.InputError, match=r"too few spawn points for 7 players.*--players"):
        srl.make(COMMONS, map=ORCHARD)
    with pytest.raises(srl.InputError, match=r"cannot read absent\.txt"):
        srl.make(COMMONS, map="absent.txt")


def test_the_listed_map_is_the_substrates_own(cli):
    Path("map.txt").write_text(cli("list", "map", "--substrate", COMMONS)[1])
    assert not srl.make(COMMONS, map="map.txt").adapter.substrate.changes


def test_players_keep_the_roles_in_proportion():
    assert in_proportion("aabbbbbb", 4) == tuple("abbb")
    assert in_proportion("aaaab", 2) == tuple("ab")
    assert in_proportion("ab", 5) == tuple("ababa")
    assert len(srl.parallel_env(COMMONS, players=3).possible_agents) == 3
    with pytest.raises(srl.InputError, match="players is 3, and roles lists 2"):
        srl.gym_env(COMMONS, roles=["default"] * 2, players=3)


def test_a_run_records_its_game_and_is_scored_in_it_unofficially(cli):
    Path("map.txt").write_text(ORCHARD)
    game = [
        "--players",
        2,
        "--map",
        "map.txt",
        "--substrate-options",
        "episode_length=6",
        "Zapper.beamLength=1",
    ]
    assert cli("train", COMMONS, *game, *TINY_FLAGS, "--steps", 32, "--out", "run")[0] == 0
    Path("map.txt").unlink()
    config, options = (
        srl.Config.load("run/config.toml"),
        {"episode_length": 6, "Zapper.beamLength": 1},
    )
    assert (config.map, config.players, config.substrate_options) == (ORCHARD, 2, options)
    assert srl.train({"steps": 64}, "run", resume=True).metrics[-1]["episode_length"] == 6
    with pytest.raises(srl.InputError, match=r"substrate_options\.episode_length = 7"):
        srl.train({"substrate_options": {"episode_length": 7}}, "run", resume=True)
    result = srl.evaluate("run", "self_play", episodes=1, workers=1)
    assert {row["steps"] for row in result.rows()} == {6}
    assert not result.official and result.scenarios[0]["substrate_options"] == options


def test_an_official_scenario_in_a_changed_game_has_no_score(baselines):
    options = {"substrate_options": {"episode_length": 5}, "episodes": 1, "workers": 1}
    result = srl.evaluate("random", f"{KITCHEN}_2", baselines=baselines, **options)
    [scenario] = result.scenarios
    assert not (result.official or scenario["official"] or result.rows()[0]["official"])
    assert scenario["score"] is scenario["published"] is result.suite["score"] is None


def test_a_scenario_file_finds_its_map_beside_it():
    Path("study").mkdir()
    Path("study/map.txt").write_text(ORCHARD)
    Path("study/few.toml").write_text(
        f'substrate = "{COMMONS}"\nplayers = 2\nmap = "map.txt"\n'
        "[substrate_options]\nepisode_length = 4\nZapper.beamLength = 1\n"
    )
    assert len(play(srl.make("study/few.toml"), 99)) == 4


def test_agents_of_a_variant_have_official_scores_in_the_stock_game(short_episodes):
    run = srl.train(tiny_config(substrate_options={"episode_length": 5}), "run")
    result = srl.evaluate(run, f"{KITCHEN}_2", episodes=1, workers=1)
    assert result.official and result.scenarios[0]["official"] and result.rows()[0]["steps"] == 12


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (COMMONS, {"Avatar.useAbsoluteCoordinates": True}, "useAbsoluteCoordinates must be false"),
        (
            str(EXAMPLES / "marsh.py"),
            {"Avatar.useAbsoluteCoordinates": True},
            "useAbsolute.*in step",
        ),
        (DUEL, {"resource_class1.Resource.resourceClass": 3}, "must be 1 or 2, a row"),
        ("coop_mining", {"MineBeam.agentRole": "digger"}, '"golddigger" or'),
        ("coins", {"min_height": 3}, "4 <= min_height"),
        (KITCHEN, {"CookingPot.cookingTime": 2.5}, "a whole number"),
        (COMMONS, {"Avatar.view.forward": 100_000}, "forward is 100,000, and the limit is 64"),
        (COMMONS, {"DensityRegrow.radius": 200}, "the limit is 16"),
        ("coins", {"max_width": 2000}, "max_width is 2,000, and the limit is 1,000"),
        ("coins", {"max_width": 300, "max_height": 300}, "max_width = 300.*302 rows of 302"),
    ],
)
def test_a_value_that_would_fail_later_or_take_gigabytes_is_refused(name, options, message):
    with pytest.raises(srl.InputError, match=message):
        load_substrate(name, options)


def test_a_huge_map_is_refused():
    with pytest.raises(srl.InputError, match="2,000 rows of 2,000 cells"):
        srl.make(COMMONS, map=("W" * 2000 + "\n") * 2000)


@pytest.mark.parametrize(
    "options", [{"CookingPot.cookingTime": 40}, {"LoadingBarVisualiser.totalTime": 4}]
)
def test_a_soup_cooks_for_as_long_as_it_is_told_to(options):
    """The cook turns clockwise among a tomato dispenser, the pot and a dish dispenser."""
    env = srl.make(
        KITCHEN,
        substrate_options=options | {"Avatar.randomizeInitialOrientation": False},
        map="#O#\n#PC\n#D#\n",
        players=1,
    )
    left, right, use = map(env.action_names.index, ("turn_left", "turn_right", "interact"))
    env.reset()
    for action in [use, right, use, left] * 2 + [use, right, use, right, use, left]:
        env.step([action]), env.step([0])
    waited = next(n for n in range(99) if env.step([use]) and env.events()[0])
    assert waited == pytest.approx(options.get("CookingPot.cookingTime", 20) - 5, abs=2)


def test_payoffs_may_leave_the_range_of_the_official_matrix():
    rich = {
        "TheMatrix.matrix": [[90, 90], [90, 90]],
        "TheMatrix.columnPlayerMatrix": [[-9, -9]] * 2,
    }
    env = srl.make(DUEL, substrate_options=rich, map="WWWWW\nWnanW\nWaaaW\nWWWWW\n", seed=0)
    assert max(play(env, 600)) == pytest.approx(81)


def test_a_late_failure_in_a_variant_names_its_options():
    shutil.copytree(EXAMPLES / "marsh", "marsh")
    lua = Path("marsh/components.lua")
    late = "function Toll:update() self.n = (self.n or 0) + 1 assert(self.n < 150) end\n"
    lua.write_text(lua.read_text().replace("function Toll:onEnter", f"{late}function Toll:onEnter"))
    env = srl.make(shutil.copy(EXAMPLES / "marsh.py", "."), substrate_options={"Toll.cost": 2})
    with pytest.raises(srl.RunError, match=r"with Toll\.cost = 2 failed in Lua in step 14"):
        play(env, 200)
