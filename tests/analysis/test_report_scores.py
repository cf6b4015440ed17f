"""Which scores a report gives to which run, from real evaluations."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import substrates_rl as srl
from tests.helpers import KITCHEN, tiny_config

COMMONS = "commons_harvest__open"
BRIEF = {"episodes": 4, "workers": 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    game = {"players": 2, "substrate_options": {"episode_length": 40}}
    for seed in (0, 1):
        srl.train(tiny_config(COMMONS, seed=seed, **game), folder / str(seed))
    return folder


@pytest.fixture
def study(trained):
    shutil.copytree(trained, "study")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    for name in ("learning", "agent", "measure", "event"):
        monkeypatch.setattr(f"substrates_rl.analysis.report.plots.{name}_curves", lambda _: "")
    monkeypatch.setattr("substrates_rl.analysis.report.plots.scores", lambda *_: "")
    monkeypatch.setattr("jinja2.Template.render", lambda *_, **__: "")


def reported(folder="study", measure="focal return"):
    """Returns the report's rows of one measure, by scenario."""
    srl.report(folder, "report.html")
    rows = csv.DictReader(Path("report_files/scores.csv").read_text().splitlines())
    suffix = f": {measure}"
    return {r["measure"].removesuffix(suffix): r for r in rows if r["measure"].endswith(suffix)}


def figures(row, *columns):
    return pytest.approx([float(row[column]) for column in columns])


def as_the_last_release_wrote_it(folder):
    result = json.loads((file := Path(folder, "scores.json")).read_text())
    for row in (result, *result["runs"]):
        for key in ("weights_sha256", "variant", "provenance"):
            row.pop(key, None)
        for scenario in row["scenarios"]:
            for key in (
                "variant",
                "game_sha256",
                *["sha256", "in_training_game"] * (row != result),
            ):
                scenario.pop(key, None)
    file.write_text(json.dumps(result))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_folders_evaluation_gives_its_runs_the_same_figures_after_a_move(study, is_old):
    result = srl.evaluate("study", "self_play", out="study/evaluations/a", **BRIEF)
    if is_old:
        as_the_last_release_wrote_it("study/evaluations/a")
    Path("study").rename("moved")
    [scenario], row = result.scenarios, reported("moved")["self_play"]
    returns = [run["scenarios"][0]["focal_per_capita_return"] for run in result.runs]
    assert returns[0] != returns[1]
    assert returns == figures(row, "seed_0", "seed_1")
    assert scenario["ci95"] == figures(row, "low", "high")
    efficiency = reported("moved", "efficiency")["self_play"]
    assert scenario["efficiency_ci95"] == figures(efficiency, "low", "high")
    assert returns[1:] == figures(reported("moved/1")["self_play"], "iqm")


@pytest.mark.parametrize("is_old", [False, True])
def test_an_evaluation_counts_for_its_run_and_not_for_the_folder_that_holds_it(study, is_old):
    srl.evaluate("study/1", "self_play", out="study/0/evaluations/a", **BRIEF)
    if is_old:
        as_the_last_release_wrote_it("study/0/evaluations/a")
    assert [key for key in reported()["self_play"] if key.startswith("seed")] == ["seed_1"]
    assert not reported("study/0")


def test_a_changed_game_is_a_measure_of_its_own(study, short_episodes):
    games = {
        "self_play": {},
        "self_play (episode_length=5, players=2)": {"substrate_options": {"episode_length": 5}},
        "self_play (episode_length=40, players=3)": {"players": 3},
        "self_play (players=2)": {"substrate": COMMONS},
    }
    for number, game in enumerate(games.values()):
        out = f"runs/evaluations/{number}"
        srl.evaluate("study/0", "self_play", out=out, episodes=1, workers=1, **game)
    assert list(reported()) == list(games)


def test_the_unchanged_game_is_where_a_variants_run_meets_the_stock_one(short_episodes):
    for name, options in {"stock": {}, "short": {"episode_length": 4}}.items():
        srl.train(tiny_config(substrate_options=options), f"study/{name}")
    srl.evaluate("study", f"{KITCHEN}:self_play", out="study/a", **BRIEF)
    srl.report("study", "report.html")
    rows = csv.DictReader(Path("report_files/scores.csv").read_text().splitlines())
    assert [row["measure"] for row in rows if "focal" in row["measure"]] == [
        *["self_play (unchanged game): focal return"] * 2,
        "self_play: focal return",
    ]


@pytest.mark.filterwarnings("ignore:.*which agents do not see")
def test_an_edited_substrate_file_is_another_game():
    text = "from meltingpot.configs.substrates.coins import build, get_config\n"
    Path("mine.py").write_text(text)
    srl.train(tiny_config("mine.py", substrate_options={"episode_length": 4}), "run")
    srl.evaluate("run", "self_play", out="run/a", trust="mine.py", **BRIEF)
    Path("mine.py").write_text(f"{text}EDITED = True\n")
    with pytest.warns(UserWarning, match="changed"):
        srl.evaluate("run", "self_play", out="run/b", trust="mine.py", **BRIEF)
    home, edited = reported("run")
    assert (home, "substrate code" in edited) == ("self_play", True)


def test_strangers_are_one_measure_though_each_run_meets_others(study):
    srl.evaluate("study", "strangers_majority", out="study/a", episodes=2, workers=1)
    [(name, row)] = reported().items()
    assert (name, bool(row["seed_0"] and row["seed_1"])) == ("strangers_majority", True)


def test_official_scores_have_evaluates_interval_and_only_in_the_stock_game(
    baselines, short_episodes, monkeypatch
):
    from substrates_rl.evaluation.runner import EpisodeRunner

    play, scenario = EpisodeRunner.play, f"{KITCHEN}_2"

    def with_luck(runner, batch):
        return [r._replace(returns=[r.seed % 200] * 2) for r in play(runner, batch)]

    for seed in (0, 1):
        srl.train(tiny_config(seed=seed), f"study/{seed}")
    monkeypatch.setattr(EpisodeRunner, "play", with_luck)
    options = {"baselines": baselines, **BRIEF}
    [stock] = srl.evaluate("study", scenario, out="study/a", **options).scenarios
    srl.evaluate(
        "study", scenario, out="study/b", substrate_options={"episode_length": 3}, **options
    )
    assert list(reported()) == [scenario, f"{scenario} (episode_length=3)"]
    [row] = reported(measure="score").values()
    assert [stock["score"], *stock["score_ci95"]] == figures(row, "iqm", "low", "high")
    assert float(row["low"]) < float(row["high"])  # Though the two seeds scored the same.
