import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl import plugins
from tests.helpers import EXAMPLES, TINY_FLAGS, tiny_config

MARSH = "my marais é/Marsh.py"
TOLL = "  if contact ~= 'avatar' then return end\n"
WALK = np.random.default_rng(0).integers(1, 7, (300, 4))


@pytest.fixture(autouse=True)
def marsh():
    shutil.copytree(EXAMPLES / "marsh", Path(MARSH).with_name("marsh"))
    shutil.copy(EXAMPLES / "marsh.py", MARSH)


def edit(name, old, new):
    path = Path(MARSH).parent / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_its_map_players_time_limit_and_lua_rule_apply():
    env = pickle.loads(pickle.dumps(srl.make(MARSH, seed=0)))
    env.reset()
    assert env.render().shape == (9 * 8, 14 * 8, 3)
    tolls = 0
    for actions in WALK:
        timestep = env.step(actions)
        for reward, events in zip(timestep.reward, env.events(), strict=True):
            assert reward == events.get("edible_consumed", 0) - events.get("toll_paid", 0) / 4
            tolls += events.get("toll_paid", 0)
    assert tolls
    assert (timestep.last(), timestep.discount) == (True, 1)
    assert Path(MARSH).resolve().with_name("marsh") / "components.lua" in plugins.loaded_files()


def test_it_is_trained_resumed_and_evaluated_but_only_with_trust(cli):
    Path(MARSH).with_name("c.toml").write_text('substrate = "Marsh.py"')
    config = Path(MARSH).with_name("c.toml")
    assert cli("train", "--config", config, *TINY_FLAGS, "--steps", 64, "--out", "run")[0] == 0
    resume = ["train", "--resume", "--out", "run", "--steps", 128, "--workers", 2]
    evaluate = ["evaluate", "run", "--episodes", 1, "--json", "--workers", 1]
    for command in (resume, evaluate):
        status, _, error = cli(*command)
        assert (status, "--trust" in error) == (2, True)
    Path(MARSH).parent.rename("moved")
    assert cli(*resume, "--trust", "moved/Marsh.py")[0] == 0
    scores = json.loads(cli(*evaluate, "--trust", "moved/Marsh.py")[1])
    assert [(s["episodes"], s["official"]) for s in scores["scenarios"]] == [(1, False)] * 4
    assert scores["agent_steps"] == 128


def test_what_it_changes_in_melting_pots_modules_stays_its_own():
    Path("small.py").write_text(
        "from meltingpot.configs.substrates import commons_harvest__open as base\n"
        "base.ASCII_MAP = '\\nWWWWWWWWW\\nWQQPPPPPW\\nWWWWWWWWW\\n'\n"
        "get_config, build = base.get_config, base.build\n"
    )
    sizes = []
    for name in ("small.py", "commons_harvest__open"):
        env = srl.make(name, roles=["default"] * 5)
        env.reset()
        sizes.append(env.render().shape[:2])
    assert sizes == [(24, 72), (144, 192)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def build(", "def biuld(", "must define build"),
        ("def get_config(", "def getconfig(", "did you mean 'getconfig'"),
        ('simulation["map"] = MAP', "simulation.map = MAP", r"build.*\(line \d+\): AttributeError"),
        ('"levelName": "marsh"', '"levelName": "bog"', "no bog/init.lua"),
        ("W Q P    P Q W", "W Q        Q W", "too few spawn points"),
    ],
)
def test_a_mistake_in_its_python_is_named(old, new, message):
    edit("Marsh.py", old, new)
    with pytest.raises(srl.InputError, match=message):
        srl.train(tiny_config(MARSH))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TOLL, TOLL + "  visitor:noSuchMethod()\n"),
        ("function Toll:onEnter", "function Toll:start() self:noSuchMethod() end\nfunction Toll:x"),
        (
            "function Toll:onEnter",
            "function Toll:update() self:noSuchMethod() end\nfunction Toll:x",
        ),
        ("  self._cost = kwargs.cost", "  self:noSuchMethod()"),
        (
            "function Toll:onEnter",
            "function Toll:addObservations(_, _, all) table.insert(all, {name = 'WORLD.X', type = "
            "'Doubles', shape = {2}, func = function() self:noSuchMethod() end}) end\n"
            "function Toll:x",
        ),
    ],
)
def test_a_lua_error_is_an_exception_with_its_file_and_line(old, new):
    edit("marsh/components.lua", old, new)
    keys = {"observe": ["WORLD.X"], "allow_privileged": True} if "WORLD.X" in new else {}
    with pytest.raises(srl.RunError, match=r"components\.lua:\d+: .*noSuchMethod"):
        env = srl.make(MARSH, seed=0, **keys)
        env.reset()
        for actions in WALK:
            env.step(actions)


@pytest.mark.parametrize(
    ("lua", "message"),
    [("error('boom')", "components.lua:"), ("while true do end", "no progress for 2 s in step")],
)
def test_lua_that_fails_or_hangs_in_a_worker_is_reported_by_its_cause(
    lua, message, cli, monkeypatch
):
    monkeypatch.setenv("SUBSTRATES_RL_HANG_SECONDS", "2")
    edit("marsh/components.lua", TOLL, f"{TOLL}  {lua}\n")
    status, _, error = cli("train", MARSH, *TINY_FLAGS, "--workers", 2, "--out", "run")
    assert (status, message in error.splitlines()[-1]) == (1, True)
    assert "checkpoint is intact" in error
