import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from PIL import Image

import substrates_rl as srl
from tests.helpers import ARENA

SHORT = {"substrate_options": {"episode_length": 150}}


def test_a_recording_is_the_evaluations_episodes_and_pandas_reads_it(arena_run):
    folder = srl.record(arena_run, "out", "focal_majority", episodes=2, **SHORT)
    table, header = pd.read_parquet(folder), json.loads((folder / "_recording.json").read_text())
    scored = srl.evaluate(arena_run, "focal_majority", episodes=2, workers=1, **SHORT).rows()
    assert len(table) == 2 * 151 * 8
    for row, (_, seat_rows) in zip(scored, table.groupby(["episode", "seat"]), strict=True):
        assert (seat_rows.reward.sum(), seat_rows.policy.iloc[0], seat_rows.focal.iloc[0]) == (
            row["return"],
            row["policy"],
            row["focal"],
        )
        assert seat_rows.events.explode().value_counts().to_dict() == {
            key.removeprefix("event."): n for key, n in row.items() if key.startswith("event.")
        }
        assert (seat_rows.truncated.tolist(), seat_rows.action.isna().tolist()) == (
            [False] * 149 + [True, False],
            [False] * 150 + [True],
        )
    assert table.events.explode().notna().any()
    acted = table[table.step < 150]
    assert (acted.value.notna() == acted.focal).all()
    assert header["observations"]["RGB"] == {"shape": [88, 88, 3], "dtype": "uint8"}


def test_a_row_has_the_observation_that_its_action_and_probabilities_answer(arena_run):
    table = pd.read_parquet(srl.record(arena_run, "out", max_steps=12))
    seat_rows = table[table.seat == 3]
    policy, network = (
        arena_run.population.policies[seat_rows.policy.iloc[0]],
        arena_run.population.network,
    )
    memory, _ = policy.initial_state()
    for row in seat_rows[:-1].itertuples():
        seen = {key: getattr(row, key) for key in network.adapter.keys}
        seen["RGB"] = np.frombuffer(row.RGB, np.uint8).reshape(88, 88, 3).copy()
        policy._observations.write((0, 0), seen.get)
        decision = policy._actor.act(policy._observations, memory, np.zeros((1, 1)))
        np.testing.assert_allclose(np.exp(decision.logits[0, 0]), row.probabilities, rtol=1e-6)
        assert decision.value[0, 0] == pytest.approx(row.value)
        memory = decision.memory._replace(previous_action=np.array([[int(row.action)]]))


def test_rows_are_written_in_bounded_groups_and_a_finished_episode_survives_an_interrupt(
    monkeypatch,
):
    from substrates_rl.players.episodes import Episodes

    step, calls = Episodes.step, iter(range(90))

    def step_until_interrupted(episode):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        step(episode)

    monkeypatch.setattr(Episodes, "step", step_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        srl.record("random", "out", substrate=ARENA, episodes=3, max_steps=60)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "_recording.json",
        "episode-000000.parquet",
    ]
    metadata = pyarrow.parquet.read_metadata("out/episode-000000.parquet")
    assert (
        max(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))
        < 200
        < metadata.num_rows
    )


def test_the_command_guards_privileged_keys_and_earlier_recordings(cli):
    command = "record", "random", "--substrate", "coins", "--max-steps", 3, "--out", "out"
    assert cli(*command, "--observe", "POSITION")[0] == 2
    assert cli(*command, "--observe", "cells")[0] == 0
    header, table = json.loads(Path("out/_recording.json").read_text()), pd.read_parquet("out")
    cells = np.frombuffer(table.CELLS[0], np.int32).reshape(11, 11, 3)
    assert header["cell_names"][cells[9, 5, 2]].endswith("facing up")
    assert "is not empty" in cli(*command)[2]


def test_watch_draws_the_decisions_beside_the_view(arena_run):
    plain, full = (
        Image.open(srl.watch(arena_run, f"{on}.gif", max_steps=3, decisions=on))
        for on in (False, True)
    )
    panel = np.array(full.convert("RGB"))[:, plain.width :]
    assert (panel[..., 2].astype(int) - panel[..., 0] > 80).sum() > 8 * 10 * 10  # Eight blue bars.
    with pytest.raises(srl.InputError, match="only a run's agents"):
        srl.watch("random", "a.gif", substrate="coins", decisions=True)
