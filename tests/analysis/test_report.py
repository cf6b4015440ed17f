import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import substrates_rl as srl
from scenarios.scoring import Sample, interquartile_estimate
from substrates_rl.analysis import statistics
from substrates_rl.analysis.report.run_data import find_runs
from tests.helpers import KITCHEN, tiny_config


def probe_run(name, seed, level, updates=20, evaluation_seed=0, **changes):
    """A folder with known figures: the return is `level` in the last tenth, and 0 before."""
    folder, config = Path("runs", f"{name}{seed}"), srl.Config(seed=seed, steps=2000, **changes)
    (folder / "evaluations/1").mkdir(parents=True)
    (folder / "config.toml").write_text(config.as_toml())
    lines = [
        {"agent_steps": 100 * n, "seconds": n / 2, "steps_per_second": 200, "memory_bytes": 5e6 * n}
        | {
            "events": {"zap.source": seed} if n == 20 else {},
            "equality": 0.5,
            "episodes": 8,
            "per_capita_return": level * (n > 18),
            "agent_returns": [0, 2 * level * (n > 18)],
        }
        for n in range(1, updates + 1)
    ]
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    score = {
        "name": "self_play",
        "substrate": config.substrate,
        "episodes": 4,
        "focal_per_capita_return": 10 + (-1) ** seed * level / 100,
    }
    score |= {"normalized_score": None, "focal_equality": None}
    result = {"agent_steps": 100 * updates, "seed": evaluation_seed, "scenarios": [score]}
    (folder / "evaluations/1/scores.json").write_text(json.dumps(result))


def table(name):
    return list(csv.DictReader(Path(f"runs/report_files/{name}.csv").read_text().splitlines()))


def test_runs_are_grouped_by_config_and_compared_by_seed(cli):
    for seed, (a, b) in enumerate([(1, 11), (2, 13), (3, 12), (100, 110)]):
        probe_run("a", seed, a, workers=seed + 1)
        probe_run("b", seed, b, ppo={"epochs": 3})
    probe_run("a", 4, 5000, updates=19)
    probe_run("b", 5, 12.5, evaluation_seed=1, ppo={"epochs": 3})
    probe_run("copy", 0, 1)
    assert cli("report", "runs")[:2] == (0, "Report: runs/report.html\n")
    final = [row for row in table("scores") if row["measure"] == "Final training return"]
    assert [(row["variant"], float(row["iqm"])) for row in final] == [
        ("epochs=2", 2.5),
        ("epochs=3", 12.5),
    ]
    training, _, _, scenario = table("differences")
    assert [row["seed_3"] for row in table("scores") if "zap" in row["measure"]] == ["1.5"] * 2
    assert (float(training["difference"]), training["verdict"]) == (10, "higher")
    assert [float(training[f"seed_{seed}"]) for seed in range(4)] == [10, 11, 9, 10]
    assert scenario["verdict"] == "no detectable difference"
    assert {(row["steps_per_second"], row["peak_megabytes"]) for row in table("costs")} == {
        ("200.0", "100.0")
    }
    page = Path("runs/report.html").read_text()
    assert all(
        text in page for text in ("repeats the config", "--seed 0 --episodes 4", "unfinished")
    )
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )
    plots = {path.stem.rpartition("-")[2] for path in Path("runs/report_files").glob("*.png")}
    assert plots == {"agents", "curves", "events", "measures", "scores"}


def test_curves_are_trailing_means_and_can_be_cut_off():
    probe_run("a", 0, 4)
    [run], _ = find_runs([Path("runs")], None)
    assert run.curve("seconds")[1][-3:].tolist() == [0, 2, 4]
    assert run.curve("seconds", "agent_returns")[1][-2].tolist() == [0, 4]
    [cut], _ = find_runs([Path("runs")], 1850)
    assert (cut.finished, cut.final()) == (True, 2)


def test_a_users_text_stays_text():
    probe_run("<b>", 0, 1, network={"encoder": "=$\\x$<script>.py:A"})
    page = srl.report("runs").read_text()
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    assert table("runs")[0]["variant"].startswith("'=")


def test_a_single_real_run_with_no_episode_yet_is_marked_privileged(privileged_run):
    page = srl.report(privileged_run, "é/x.html").read_text()
    assert "layers (privileged)" in page


def test_a_folder_without_runs(cli):
    assert cli("report", ".")[0] == cli("report", "nowhere")[0] == 2


def test_a_start_from_other_agents_is_shown_wherever_the_variant_is():
    srl.train(tiny_config(init_from=f"zoo:{KITCHEN}"), "runs/heir")
    page = srl.report("runs", figures="paper").read_text()
    [row] = table("runs")
    assert (row["origin"], "labels" in row["aids"]) == (f"zoo:{KITCHEN}", True)
    assert row["variant"].endswith(f"(from zoo:{KITCHEN})")
    steps = f"{srl.load_population(f'zoo:{KITCHEN}').agent_steps:,}"
    for text in (page, Path(f"paper/{KITCHEN}-provenance.tex").read_text()):
        assert steps in text and "labels" in text


@pytest.mark.parametrize("name", ["runs/report.html", "runs/report_files/runs.csv"])
def test_a_users_file_is_not_overwritten(cli, name):
    probe_run("a", 0, 1)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    status, _, error = cli("report", "runs")
    assert (status, name in error, Path(name).read_text()) == (2, True, "mine")
    assert not list(Path("runs").rglob("*.png"))


def test_a_report_replaces_its_own_files_unless_they_were_edited(cli):
    probe_run("a", 0, 1)
    srl.report("runs")
    next(Path("runs/report_files").glob(".*")).unlink()  # As an earlier release left it.
    probe_run("a", 1, 2)
    srl.report("runs")
    assert len(table("runs")) == 2
    with Path("runs/report_files/costs.csv").open("a") as file:
        file.write("a note\n")
    assert "costs.csv is in the way" in cli("report", "runs")[2]


def test_the_interquartile_mean_and_its_interval_ignore_outliers():
    def estimate(*values):
        return interquartile_estimate(statistics.as_sample(dict(enumerate(values))))

    mean, low, high = estimate(0, 1, 2, 3, 4, 5, 6, 7)
    assert low < mean == 3.5 < high
    assert estimate(-50, 1, 2, 3, 4, 5, 6, 1000) == (mean, low, high)


def test_luck_that_both_variants_share_does_not_hide_their_difference():
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 50, 20)
    a, b = (Sample(dict(enumerate(luck + rng.normal(n, 1, (3, 20))))) for n in (2, 0))
    assert statistics.difference(a, b).sign == 1
    assert interquartile_estimate(a).low < interquartile_estimate(b).mean - 10


@pytest.mark.parametrize("other_seeds", [range(3), range(3, 6)])
def test_three_seeds_rarely_find_a_difference_that_is_not_there(other_seeds):
    def signs(shift):
        return [
            statistics.difference(
                dict(enumerate(a + shift)), dict(zip(other_seeds, b, strict=True))
            ).sign
            for a, b in np.random.default_rng(0).normal(size=(200, 2, 3))
        ]

    assert np.mean(np.abs(signs(0))) <= 0.08
    assert np.mean(signs(10)) >= 0.95
    assert statistics.difference({0: 1}, {0: 100}).sign is None


@pytest.mark.parametrize("size", [2, 4, 9])
def test_the_statistics_equal_scipys(size):
    a, b = np.random.default_rng(size).normal(size=(2, size))
    found = interquartile_estimate(statistics.as_sample(dict(enumerate(a))))
    assert found.mean == pytest.approx(stats.trim_mean(a, 0.25))
    assert statistics.band(a) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    apart = statistics.difference(dict(enumerate(a)), dict(enumerate(3 * b, size)))
    assert apart.student == pytest.approx(
        stats.ttest_ind(a, 3 * b, equal_var=False).confidence_interval()
    )
    paired = statistics.difference(dict(enumerate(a)), dict(enumerate(b)))
    assert paired.student == pytest.approx(stats.ttest_rel(a, b).confidence_interval())
