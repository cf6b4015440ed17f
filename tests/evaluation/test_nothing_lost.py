"""No command replaces a user's file or a finished result, and each can go on where it stopped."""

import json
from pathlib import Path

import pandas as pd
import pytest

import substrates_rl as srl
from substrates_rl.evaluation.journal import locked

GAME = {"substrate": "coins", "substrate_options": {"episode_length": 30}}
COMMANDS = {
    "evaluate": lambda **more: srl.evaluate("random", "self_play", workers=1, **GAME, **more),
    "crossplay": lambda **more: srl.crossplay(["random", "noop"], workers=1, **GAME, **more),
    "schelling": lambda **more: srl.schelling("random", "noop", workers=1, **GAME, **more),
    "record": lambda **more: srl.record("random", **GAME, **more),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".lock"}


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate", "episodes.csv"),
        ("evaluate", "journal.jsonl"),
        ("crossplay", "crossplay.tex"),
        ("schelling", "schelling.png"),
        ("record", "episode-000000.parquet"),
    ],
)
def test_a_users_file_is_never_replaced(command, name, resume):
    Path("paper").mkdir()
    Path("paper", name).write_text("mine")
    with pytest.raises(srl.InputError, match="another --out"):
        COMMANDS[command](out="paper", episodes=1, resume=resume)
    assert contents("paper") == {name: b"mine"}


@pytest.mark.parametrize("command", COMMANDS)
def test_two_commands_cannot_write_to_one_folder(command):
    with locked(Path("busy")), pytest.raises(srl.InputError, match="another process"):
        COMMANDS[command](out="busy", episodes=1)


@pytest.mark.parametrize("command", ["evaluate", "crossplay", "schelling"])
def test_a_resume_plays_the_rest_and_never_shrinks_the_result(command):
    play = COMMANDS[command]
    whole = play(out="whole", episodes=7).as_dict()
    lines = Path("whole/journal.jsonl").read_text().splitlines(keepends=True)
    Path("cut").mkdir()
    Path("cut/journal.jsonl").write_text(lines[0] + lines[1][:20])
    assert play(out="cut", episodes=7, resume=True).as_dict() == whole
    assert len(Path("cut/journal.jsonl").read_text().splitlines()) == len(lines) + 1
    before = contents("cut")
    with pytest.raises(srl.InputError, match="finished result with 7 episodes"):
        play(out="cut", episodes=2, resume=True)
    with pytest.raises(srl.InputError, match="seed"):
        play(out="cut", episodes=7, seed=1, resume=True)
    assert contents("cut") == before


def test_a_recording_resumes_with_the_missing_episodes():
    record = COMMANDS["record"]
    whole = pd.read_parquet(record(out="episodes", episodes=3))
    Path("episodes/episode-000001.parquet").unlink()
    kept = Path("episodes/episode-000000.parquet").stat().st_mtime_ns
    pd.testing.assert_frame_equal(
        pd.read_parquet(record(out="episodes", episodes=3, resume=True)), whole
    )
    assert Path("episodes/episode-000000.parquet").stat().st_mtime_ns == kept
    with pytest.raises(srl.InputError, match="another population"):
        srl.record("noop", "episodes", resume=True, **GAME)


@pytest.mark.parametrize("command", ["evaluate", "crossplay", "schelling"])
def test_json_stays_json_when_a_policys_child_process_prints(command, cli):
    Path("loud.py").write_text(
        "import os, substrates_rl\n"
        "def make():\n"
        "    os.system('echo loading')\n"
        "    return substrates_rl.RandomPolicy(7)\n"
    )
    second = ["--scenario", "self_play"] if command == "evaluate" else ["noop"]
    flags = ["--substrate", "coins", "--substrate-options", "episode_length=5", "--episodes", 1]
    _, output, error = cli(command, "loud.py:make", *second, *flags, "--workers", 1, "--json")
    assert json.loads(output)["seed"] == 0
    assert "loading" in error
