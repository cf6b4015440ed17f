import json
import shutil
from pathlib import Path

from substrates_rl.engine.content import content_root
from tests.helpers import REPOSITORY, python


def findings(output):
    return {own["name"]: own for own in json.loads(output)}


def test_a_sound_machine_passes_and_is_told_what_it_could_fetch(cli):
    status, output, _ = cli("doctor", "--json")
    found = findings(output)
    assert (status, [found[name]["status"] for name in ("engine", "content")]) == (0, ["ok"] * 2)
    assert "substrates-rl fetch bots" in found["bots"]["advice"]


def test_damaged_content_and_a_wrong_variable_are_problems(cli, monkeypatch):
    damaged = shutil.copytree(content_root(), Path("cache", content_root().name))
    (damaged / "meltingpot/configs/substrates/coins.py").unlink()
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", "cache")
    monkeypatch.setenv("SUBSTRATES_RL_BOTS", "nowhere")
    status, output, error = cli("doctor")
    assert (status, error) == (1, "error: these checks failed: content, bots.\n")
    assert "Delete that folder" in output
    assert "SUBSTRATES_RL_BOTS names" in output


def test_a_missing_engine_and_a_cache_that_cannot_be_made_get_advice():
    Path("dmlab2d.py").write_text("raise ImportError('GLIBC_2.35 not found', name='dmlab2d')")
    Path("file").touch()
    result = python(
        "from substrates_rl.cli.main import main; main(['doctor', '--json']); main(['list'])",
        PYTHONPATH=f"{Path.cwd()}:{REPOSITORY}",
        SUBSTRATES_RL_CACHE="file/cache",
    )
    found = findings(result.stdout)
    assert "GLIBC_2.35 not found" in found["engine"]["found"]
    assert "dmlab2d==1.0.0" in found["engine"]["advice"]
    assert (found["cache"]["status"], found["content"]["status"]) == ("problem", "note")
    assert "`substrates-rl doctor` says what to do" in result.stderr
