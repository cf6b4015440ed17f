import contextlib
import importlib
import pkgutil
import subprocess
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import measure, trials, turns
from benchmarks.speed import release
from benchmarks.studies import leagues
from substrates_rl.planning.resolve import resolve
from tests.helpers import REPOSITORY, tiny_config
from tools import scoreboard, zoo


@pytest.mark.parametrize("package", ["benchmarks.speed", "benchmarks.studies", "tools"])
def test_every_script_can_be_imported(package):
    for script in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{script.name}")


@pytest.mark.parametrize(
    ("words", "revision", "groups"),
    [
        ([], "ccf426c", ["standard", "avx2", "encoder"]),
        (["slow"], "ccf426c", ["slow"]),
        (["main~2"], "main~2", ["standard", "avx2", "encoder"]),
        (["main~2", "evaluation", "--repeats", "1"], "main~2", ["evaluation"]),
    ],
)
def test_a_comparison_takes_a_revision_before_its_groups(words, revision, groups):
    arguments = release.parse_arguments(words)
    assert (arguments.revision, arguments.groups) == (revision, groups)


def test_a_comparison_follows_a_branch_and_runs_each_trees_standard_job(tmp_path, monkeypatch):
    def git(*words):
        identity = "-c", "user.name=A", "-c", "user.email=a@example.org"
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    monkeypatch.setattr(release, "REPOSITORY", tmp_path)
    git("init")
    for folder in ("benchmarks", "benchmarks/speed"):  # Where it was, and where it is.
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "standard_job.toml").write_text(folder)
        git("add", "benchmarks")
        git("commit", "-m", folder)
        assert release.standard_job(release.unpacked("HEAD")).read_text() == folder
        (tmp_path / folder / "standard_job.toml").unlink()
    assert release.standard_job(REPOSITORY).is_file()
    with pytest.raises(SystemExit, match="'standrad' is neither a git revision nor a group"):
        release.unpacked("standrad")


def test_a_trainer_is_not_charged_for_the_turns_of_others(monkeypatch):
    now = [0.0]

    def trainer(job):
        def update():
            now[0] += job.dimensions.steps_per_update / (100 * job.config.seed)

        return contextlib.nullcontext(types.SimpleNamespace(update=update))

    monkeypatch.setattr(turns, "Trainer", trainer)
    monkeypatch.setattr(measure, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    speeds = turns.update_speeds([tiny_config(seed=1), tiny_config(seed=4)], updates=2)
    assert [list(map(round, of_trainer)) for of_trainer in speeds] == [[100, 100], [400, 400]]


def test_every_trial_of_the_league_study_can_be_trained():
    for variants in leagues.read_study().values():
        for first, *others in variants.values():
            resolve(first.config)
            assert len({trial.key for trial in (first, *others)}) == 3


def test_a_study_runs_only_the_trials_that_its_file_lacks(tmp_path, monkeypatch, capsys):
    ran, file = [], tmp_path / "results" / "study.jsonl"

    def run(trial, out):
        ran.append(trial.name)
        seconds, score = trial.config.seconds, trial.config.seed / 10
        measured = {"seconds": seconds, "agent_steps": 1e7 * score, "score": score, "acb": 0.5}
        return {"name": trial.name, "key": trial.key, "hardware": "a CPU", **measured}

    def trial(seed, seconds):
        values = {"seed": seed, "seconds": seconds, "ppo": {"final_learning_rate": 1e-4}}
        return trials.Trial(f"coins-{seed}", values, episodes=1)

    monkeypatch.setattr(trials, "_run", run)
    monkeypatch.setattr(trials, "ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    trials.run_missing([trial(1, 120), trial(2, 60)], file, tmp_path, 1)
    trials.run_missing(changed := [trial(1, 120), trial(2, 120)], file, tmp_path, 1)
    assert (ran, len(trials.stored(file))) == (["coins-1", "coins-2", "coins-2"], 2)
    leagues.print_table({"coins": {"past": [*changed, trial(3, 120)]}}, file)
    assert "| coins | 2 | 1.0M to 2.0M | 0.50 | 0.15 (0.10, 0.20) |" in capsys.readouterr().out


def test_every_substrate_has_a_zoo_recipe_that_a_config_accepts():
    configs = {trial.name: trial.config for trial in zoo.shipped_trials()}
    assert len(configs) == 49
    assert all(config.substrate == name and config.steps for name, config in configs.items())


def test_a_held_out_substrate_shares_an_open_ones_recipe_and_is_in_no_round():
    played = [trial.config.substrate for trial in zoo.round_trials("1", 1, 0.5, 8)]
    assert (len(played), set(played) & set(zoo.HELD_OUT)) == (37, set())
    tuned = {zoo.recipe_of(name).name for name in played}
    assert {zoo.recipe_of(name).name for name in zoo.HELD_OUT} <= tuned


def test_no_duels_recipe_takes_an_arena_too():
    games = [trial.name for trial in zoo.shipped_trials() if "_in_the_matrix__" in trial.name]
    arenas = {zoo.recipe_of(game).name for game in games if game.endswith("arena")}
    assert not arenas & {zoo.recipe_of(game).name for game in games if not game.endswith("arena")}


def test_the_zoo_is_scored_on_235_scenarios_of_46_substrates(baselines, monkeypatch):
    monkeypatch.setenv("SUBSTRATES_RL_BASELINES", str(baselines))
    counts = [len(zoo.scored_scenarios(trial.name)) for trial in zoo.shipped_trials()]
    assert (sum(counts), len(counts) - counts.count(0)) == (235, 46)


@pytest.mark.filterwarnings("ignore:no reward has been seen")
def test_a_round_scores_a_substrate_that_lacks_some_bots(
    baselines, monkeypatch, tmp_path, short_episodes
):
    monkeypatch.setenv("SUBSTRATES_RL_BASELINES", str(baselines))
    config = tiny_config("territory__open", steps=300, rollout={"episode_steps": 8})
    trial = trials.Trial("1-territory__open", config.model_dump(exclude_unset=True), episodes=2)
    result = zoo._play_round(trial, tmp_path)
    assert (result["recipe"], list(result["returns"])) == ("zoo_territory", ["2", "3"])
    assert result["score"] == 0 < result["published"]["acb"]
    assert result["training_return"] >= 0


def test_the_scoreboard_reports_held_out_substrates_apart_and_marks_the_best():
    def result(name, score, acb):
        published = {"random": 0, "acb": acb, "vmpo": 0.1, "opre": 0.1}
        aids = ["teacher" if name == "daycare" else "league"]
        cost = {"agent_steps": 2e6, "seconds": 600, "hardware": "1 cores of X", "aids": aids}
        scores = {"score": score, "ci95": [0.3, 0.9], "published": published, "episodes": 20}
        return {"name": name, "returns": {"self_play": [5, 1], "random": [2, 1]}, **cost, **scores}

    results = [("coins", 0.4, 0.8), ("daycare", 0.6, 0.2), (zoo.HELD_OUT[0], 0.8, 0.2)]
    page = scoreboard.page([*(result(*row) for row in results), result("botless", None, 0)])
    assert "| All | 3 | 6 | **0.600** ± 0.173 | 0.000 | 0.400 | 0.100 | 0.100 |" in page
    assert "| Held out | 1 | 2 | **0.800** ± 0.300 |" in page
    assert "| With a teacher | 1 | 2 | **0.600** ± 0.300 | 0.000 | 0.200 |" in page
    assert "| Without one | 2 | 4 | **0.600** ± 0.212 | 0.000 | 0.500 |" in page
    assert "| `coins` | 2 | 0.40 (0.30–0.90) | 0.00 | **0.80** | 0.10 | 0.10 | 2.0M | 10 |" in page
    assert "| `botless` | 5.0 ± 1.0 | 2.0 ± 1.0 | 2.0M | 10 | league |" in page
