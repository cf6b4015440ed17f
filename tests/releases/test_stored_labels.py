"""What release 0.2.0 stored, when no checkpoint held its legend or its provenance."""

import csv
import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import substrates_rl as srl
from tests.releases.make_label_files import KITCHEN, RUNS, SHORT, values_of

ONCE = {"episodes": 1, "workers": 1}


@pytest.fixture(autouse=True)
def stored_files():
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz")) as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("run", RUNS)
def test_a_run_plays_as_it_did_and_keeps_its_labels_when_it_resumes(run):
    stored = json.loads(Path("values.json").read_text())[run]
    assert values_of(run) == pytest.approx(stored, abs=1e-5)
    before = srl.load_population(run)
    srl.train({"steps": before.agent_steps + 1}, run, resume=True)
    after = srl.load_population(run)
    assert after.agent_steps > before.agent_steps
    assert after.network.adapter.legend == before.network.adapter.legend
    assert after.provenance.aids() == before.provenance.aids()


def test_provenance_is_read_from_the_config():
    taught, tuned = (srl.load_population(run).provenance for run in ("taught", "tuned"))
    assert (taught.teacher, taught.leagues) == (True, ("diverse",))
    assert taught.reward_terms == ("roaming",)
    assert (tuned.origin, tuned.inherited_steps) == (("cells",), None)


@pytest.mark.parametrize("run", ["cells", "another_map"])
def test_cooks_whose_labels_held_object_ids_play_and_start_in_another_kitchen(run):
    other = "collaborative_cooking__asymmetric"
    srl.evaluate(run, "self_play", substrate=other, substrate_options=SHORT, **ONCE)
    config = srl.Config.load("cells/config.toml").replace(substrate=other, init_from=run)
    legends = [srl.load_population(x).network.adapter.cell_names for x in (run, srl.train(config))]
    assert legends[0] == legends[1]


def test_an_export_and_a_recording_open():
    game = {"substrate": KITCHEN, "substrate_options": SHORT}
    result = srl.evaluate("exported/policy.py:make", "self_play", **game, **ONCE)
    assert result.as_dict()["agent_steps"] == 64
    again = pd.read_parquet(srl.record("cells", "again"))
    assert list(again["action"].dropna()) == list(pd.read_parquet("recorded")["action"].dropna())


def test_an_evaluation_resumes_without_playing_again_and_is_reported():
    folder = Path("cells/evaluations/first")
    journal = (folder / "journal.jsonl").read_text()
    srl.report("cells", "report.html")
    with Path("report_files/scores.csv").open() as file:
        assert "self_play: focal return" in {row["measure"] for row in csv.DictReader(file)}
    srl.evaluate("cells", "self_play", episodes=2, workers=1, out=folder, resume=True)
    assert (folder / "journal.jsonl").read_text() == journal


def test_every_run_is_reported_on_with_its_aids():
    page = srl.report(list(RUNS), "report.html").read_text()
    with Path("report_files/runs.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(RUNS)
    assert "roaming" in page


def test_a_run_resumes_from_its_own_config_file_with_the_earlier_keys(cli):
    text = Path("taught/config.toml").read_text()
    assert "[shaping]" in text
    Path("study.toml").write_text(text)
    status, _, error = cli(
        "train", "--config", "study.toml", "--resume", "--out", "taught", "--steps", 96
    )
    assert status == 0, error
    assert (
        "roaming"
        in json.loads(Path("taught/metrics.jsonl").read_text().splitlines()[-1])["reward_terms"]
    )
