import csv
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import substrates_rl as srl
from scenarios.spec import NOOP
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import Match
from substrates_rl.players.selection import all_official, find_scenario
from substrates_rl.players.sources import player_source
from substrates_rl.runtime import processes
from tests.helpers import ARENA, EXAMPLES, KITCHEN, tiny_config


class Recorder(srl.NoopPolicy):
    def __init__(self):
        self.timesteps = []

    def step(self, timestep, prev_state):
        self.timesteps.append(timestep)
        return random.randrange(7), None


def test_every_official_scenario_is_well_formed_and_twelve_need_no_model():
    scenarios = all_official().values()
    configs = import_upstream(content_root(), "configs.bots").BOT_CONFIGS
    idle = [
        s for s in scenarios if all(s.background[role] == [NOOP] for role in s.background_roles)
    ]
    assert (len(scenarios), len(idle)) == (312, 12)
    for scenario in scenarios:
        substrate = load_substrate(scenario.substrate)
        assert substrate.check_roles(scenario.roles)
        assert set(scenario.focal_roles) <= set(substrate.default_roles), scenario.name
        for role in scenario.background_roles:
            for bot in set(scenario.background[role]) - {NOOP}:
                assert (configs[bot].substrate, role in configs[bot].roles) == (
                    substrate.name,
                    True,
                )


def test_the_default_plays_what_it_can_and_lists_the_rest(kitchen_run, cli):
    status, output, error = cli(
        "evaluate", kitchen_run.path, "--episodes", 2, "--workers", 1, "--json", "--out", "o"
    )
    report = json.loads(output)
    assert status == 0, error
    assert report == json.loads(Path("o/scores.json").read_text())
    names = ["self_play", "one_policy", "focal_majority", "focal_minority", f"{KITCHEN}_2"]
    assert [score["name"] for score in report["scenarios"]] == names
    assert [skipped["name"] for skipped in report["skipped"]] == [f"{KITCHEN}_0", f"{KITCHEN}_1"]
    assert "fetch bots" in report["skipped"][0]["reason"]
    assert report["observation"]["sprite_size"] == 1
    assert (report["content"]["unmodified"], report["bots"], report["baselines"]) == (
        True,
        None,
        None,
    )
    assert report["substrates"][0]["partial"]
    first = report["scenarios"][0]
    assert (first["background_per_capita_return"], first["normalized_score"]) == (None, None)
    assert cli("evaluate", kitchen_run.path, "--out", "o")[0] == 2


def test_scores_are_the_means_of_the_saved_rows(bots, baselines, cli):
    flags = [
        "--episodes",
        3,
        "--workers",
        1,
        "--bots",
        bots,
        "--baselines",
        baselines,
        "--out",
        "o",
    ]
    status, table, _ = cli("evaluate", "random", "--scenario", "commons_harvest__open_0", *flags)
    report = json.loads(Path("o/scores.json").read_text())
    [score], rows = (
        report["scenarios"],
        list(csv.DictReader(Path("o/episodes.csv").read_text().splitlines())),
    )
    assert (status, len(rows)) == (0, 3 * 7)
    for focal, name in (("True", "focal"), ("False", "background")):
        returns = [float(row["return"]) for row in rows if row["focal"] == focal]
        assert score[f"{name}_per_capita_return"] == pytest.approx(np.mean(returns))
    assert all(float(row["return"]) == int(row["event.edible_consumed"]) for row in rows)
    assert score["background_per_capita_return"] > 5 * score["focal_per_capita_return"] > 0
    assert score["ci95"][0] < 1.81 < score["ci95"][1]  # The published return.
    assert score["normalized_score"] == report["substrates"][0]["normalized_score"]
    assert set(report["bots"]["models"]) == {f"commons_harvest__open/free_{i}" for i in (0, 1)}
    assert all(word in table for word in ("partial", "ACB", "V-MPO", "OPRE", baselines.name))


@pytest.mark.parametrize(
    ("name", "published"),
    [(f"{KITCHEN}_0", 135.85), ("clean_up_2", 40.43)],
)
def test_a_random_policy_gets_its_published_return(bots, name, published):
    [score] = srl.evaluate("random", name, episodes=4, bots=bots, workers=1).scenarios
    low, high = score["ci95"]
    assert low < published < high


@pytest.mark.parametrize("fork", [False, True])
def test_one_worker_and_two_give_the_same_scores(arena_run, bots, tmp_path, monkeypatch, fork):
    if not fork:
        monkeypatch.setattr(processes, "can_fork", lambda: False)
    # This bot's puppeteer draws random numbers. Any of the arena's puppets can follow its goals.
    shutil.copytree(bots / ARENA / "puppet_1", tmp_path / ARENA / "puppet_3")
    scenario = srl.CustomScenario(
        roles=["default"] * 4, focal=2, background=f"{ARENA}__puppet_tft_tremble_margin_0"
    )
    results = [
        srl.evaluate(arena_run, scenario, episodes=2, bots=tmp_path, workers=n) for n in (1, 2)
    ]
    assert results[0].rows() == results[1].rows()
    assert any(row["return"] for row in results[0].rows())


def test_an_agents_play_does_not_depend_on_the_episodes_beside_it():
    population = srl.train(tiny_config("coins")).population
    population.weights += 0.2 * (population.weights != 0) * population.weights.sign()
    match = Match(
        find_scenario("self_play", "coins"),
        player_source(population, load_substrate("coins")),
        Backgrounds(),
    )
    together = match.play([2, 3, 4])
    longest = max(together, key=lambda record: record.steps)
    assert match.play([longest.seed]) == [longest]
    assert len({record.steps for record in together}) > 1


def test_a_small_sprite_agent_beside_bots_gets_the_pixels_it_would_have_had_in_training(bots):
    substrate, recorder = load_substrate(KITCHEN), Recorder()
    entrant = player_source(
        srl.PolicyPopulation({"r": recorder}, observation={"sprite_size": 1}), substrate
    )
    scenario = find_scenario(f"{KITCHEN}_0", None)
    episode = Match(scenario, entrant, Backgrounds(bots)).start([5])
    alone = substrate.level(scenario.roles, sprite_size=1)
    alone.reset(5)
    while episode.running[0]:
        episode.act()
        np.testing.assert_array_equal(
            recorder.timesteps[-1].observation["RGB"], alone.observe("RGB", 0)
        )
        episode.step()
        alone.step(episode.actions[0])
    assert sorted(episode.sprite_sizes) == [1, 8]
    assert episode.returns[0, 0] > 0


def test_a_foreign_policy_gets_its_spec_and_upstreams_timesteps():
    recorder, state = Recorder(), random.getstate()
    spec = {"sprite_size": 1, "rescale": "area"}
    scenario = srl.CustomScenario(substrate=ARENA, roles=["default"] * 2, background="noop")
    first = srl.evaluate({"=r": recorder}, scenario, observation=spec, episodes=1)
    start, second = recorder.timesteps[:2]
    assert (start.first(), start.reward, start.discount, second.discount) == (True, 0, 0, 1)
    assert start.observation["RGB"].shape == (11, 11, 3)
    assert set(start.observation) == {"RGB", "INVENTORY", "READY_TO_SHOOT", "COLLECTIVE_REWARD"}
    assert (
        first.rows()
        == srl.evaluate({"=r": recorder}, scenario, observation=spec, episodes=1).rows()
    )
    assert random.getstate() == state
    assert ",'=r," in (first.save("o") / "episodes.csv").read_text()


def test_a_factory_in_a_file_beats_random_players(cli):
    flags = ["--substrate", "commons_harvest__open", "--scenario", "focal_minority", "--json"]
    _, output, _ = cli(
        "evaluate", f"{EXAMPLES}/foreign_policy.py:population", *flags, "--episodes", 2
    )
    [score] = json.loads(output)["scenarios"]
    assert score["focal_per_capita_return"] > 2 * score["background_per_capita_return"]


def test_a_policys_bad_action_names_it():
    wild = type("Wild", (srl.NoopPolicy,), {"step": lambda *_: (-1, None)})()
    with pytest.raises(srl.InputError, match=r"'Wild'.*from 0 to 7"):
        srl.evaluate(wild, "self_play", substrate=KITCHEN)


def test_cross_play_from_a_file(kitchen_run, tmp_path):
    shutil.copytree(kitchen_run.path, tmp_path / "é folder/other")
    Path("é folder/cross.toml").write_bytes(
        'focal = [1]\r\nbackground = "run:other"'.encode("utf-8-sig")
    )
    result = srl.evaluate("random", "é folder/cross.toml", substrate=KITCHEN, episodes=4, workers=1)
    assert (result.scenarios[0]["name"], result.scenarios[0]["official"]) == ("cross", False)
    seated = {(row["seat"], row["policy"]) for row in result.rows()}
    assert seated == {(1, "random"), (0, "é folder/other/agent_0"), (0, "é folder/other/agent_1")}


def test_the_example_scenario_resolves():
    scenario = find_scenario(EXAMPLES / "free_riders.toml", None)
    assert (scenario.focal_seats, scenario.background) == (
        [0, 1, 2, 3, 4],
        {"default": ["random", "noop"]},
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"focal": 3}, "from 1 to 2"),
        ({"focal": [2]}, "from 0 to 1"),
        ({"focall": 1}, "did you mean 'focal'"),
        ({"background": "randon"}, "did you mean 'random'"),
        ({"background": []}, "no background"),
        ({"background": {"chef": "noop"}}, "'chef'"),
        ({"background": "run:nowhere"}, "no run at nowhere"),
        ({"background": "clean_up__cleaner_0"}, "plays clean_up"),
        ({"background": 3}, "no population"),
    ],
)
def test_a_bad_scenario_is_explained(values, message):
    with pytest.raises(srl.InputError, match=message):
        srl.evaluate("random", srl.CustomScenario(**values), substrate=KITCHEN)


def test_a_population_of_another_substrate(kitchen_run):
    with pytest.raises(srl.InputError, match=f"trained on {KITCHEN} and cannot play territory"):
        srl.evaluate(kitchen_run, "territory__open_2")


def test_a_role_with_no_agent():
    with pytest.raises(srl.InputError, match="role 'parent', and no agent"):
        srl.evaluate({"a": srl.NoopPolicy()}, "daycare:self_play", roles={"a": "child"})


def test_a_missing_model(tmp_path, cli):
    status, _, error = cli("evaluate", "random", "--scenario", "coins_0", "--bots", tmp_path)
    assert (status, "coins/puppet_1 is missing" in error, "fetch bots" in error) == (2, True, True)


def test_a_privileged_run_is_refused_or_unofficial_everywhere(privileged_run, cli):
    command = ["evaluate", privileged_run.path, "--scenario", f"{KITCHEN}_2", "--episodes", 1]
    status, _, error = cli(*command)
    assert (status, "--allow-privileged" in error) == (2, True)
    assert "UNOFFICIAL" in cli(*command, "--allow-privileged", "--out", "o")[1]
    report = json.loads(Path("o/scores.json").read_text())
    parts = [report, *report["scenarios"], *report["substrates"]]
    assert [part["official"] for part in parts] == [False] * 3
    assert {
        row["official"] for row in csv.DictReader(Path("o/episodes.csv").read_text().splitlines())
    } == {"False"}


def test_a_lab2d_run_is_evaluated_and_filmed():
    run = srl.train(tiny_config("lab2d/running_with_scissors"))
    assert len(srl.evaluate(run, episodes=1, workers=1).scenarios) == 4
    assert Image.open(srl.watch(run, "a.gif", max_steps=3)).n_frames == 4


def test_a_film_frames_the_followed_agent_and_shows_its_own_view(kitchen_run, cli):
    for name in ("a.gif", "a.mp4"):
        flags = ["--scenario", f"{KITCHEN}_2", "--max-steps", 9, "--out", f"é/{name}"]
        assert cli("watch", kitchen_run.path, *flags)[0] == 0
    film = Image.open("é/a.gif")
    assert (film.n_frames, Path("é/a.mp4").read_bytes()[4:8]) == (10, b"ftyp")
    pixels = np.array(film.convert("RGB")).astype(int)[26:]
    assert (abs(pixels[:, :440] - (255, 230, 0)).sum(-1) < 12).sum() > 100
    view = pixels[:240, -248:-8].reshape(5, 48, 5, 48, 3)  # One colour a cell: sprite size 1.
    assert (view == view[:, :1, :, :1]).all()
    assert view.std() > 10
