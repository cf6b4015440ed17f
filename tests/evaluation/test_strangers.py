import json
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.runs.checkpoint import load_checkpoint
from tests.helpers import ARENA, tiny_config

pytestmark = pytest.mark.usefixtures("short_episodes")


@pytest.fixture
def runs():
    srl.train(tiny_config("coins"), "runs/elsewhere")
    return [srl.train(tiny_config(ARENA, seed=seed), f"runs/{seed}") for seed in range(3)]


def met(result):
    """For each population, the runs that filled its background."""
    found = {}
    for row in result.rows():
        if not row["focal"]:
            found.setdefault(row["population"], set()).add(Path(row["policy"]).parts[-4])
    return found


def test_strangers_are_the_named_runs_or_the_other_populations_or_the_neighbours(runs):
    options = {"scenarios": "strangers", "episodes": 4, "workers": 1}
    alone = srl.evaluate(runs[0], **options)
    assert met(alone) == {"runs/0": {"1", "2"}}
    seats = [(row["scenario"], row["focal"]) for row in alone.rows()]
    assert (
        seats.count(("strangers_majority", True)),
        seats.count(("strangers_minority", True)),
    ) == (24, 8)
    assert met(srl.evaluate(runs[0], strangers=["runs/0", "runs/2"], **options)) == {
        "runs/0": {"2"}
    }
    together = srl.evaluate(runs[:2], **options)
    assert met(together) == {"runs/0": {"1"}, "runs/1": {"0"}}
    assert [(row["name"], row["runs"], row["score"]) for row in together.scenarios] == [
        ("strangers_majority", 2, None),
        ("strangers_minority", 2, None),
    ]


def test_a_run_with_no_strangers_is_told_how_to_get_some(cli):
    srl.train(tiny_config(snapshot_steps=32), "only/run")
    status, _, error = cli("evaluate", "only/run@all", "--scenario", "strangers")
    assert (status, "--strangers RUN" in error) == (2, True)
    assert (
        "must be runs"
        in cli("evaluate", "only/run", "--scenario", "strangers", "--strangers", "noop")[2]
    )


def test_the_best_checkpoint_is_kept_by_the_return_beside_strangers(monkeypatch, cli):
    srl.train(tiny_config("coins", seed=1), "other")
    scores, evaluate = iter([1.0, 5.0, 2.0]), srl.evaluate

    def scripted(population, scenarios, **options):
        result, score = evaluate(population, scenarios, **options), next(scores)
        assert {row["policy"].split("/")[0] for row in result.rows() if not row["focal"]} == {
            "background_0"
        }
        for row, offset in zip(result.scenarios, (-1, 1), strict=True):
            row["focal_per_capita_return"] = score + offset
        return result

    monkeypatch.setattr("substrates_rl.api.evaluate", scripted)
    config = tiny_config(
        "coins", steps=96, evaluate_steps=32, evaluate_episodes=1, strangers="other"
    )
    run = srl.train(config, "run")
    assert [line["strangers_return"] for line in run.metrics] == [1, 5, 2]
    best = load_checkpoint(Path("run@best"))
    assert (best.agent_steps, best.strangers_return, best.self_play_return) == (64, 5, None)
    assert (
        len(
            json.loads(
                cli("evaluate", "run@best", "--scenario", "strangers", "--episodes", 1, "--json")[1]
            )["scenarios"]
        )
        == 2
    )


def test_strangers_that_cannot_play_are_refused_before_training(runs):
    with pytest.raises(srl.InputError, match="cannot play coins"):
        srl.train(tiny_config("coins", strangers=[runs[0]], evaluate_steps=32), "run")
    assert not Path("run").exists()
