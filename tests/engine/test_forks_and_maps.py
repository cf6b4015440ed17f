"""Substrate files as researchers write them: in forks, in older styles, and with drawn maps."""

import os
import random
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl import plugins
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.training.resolve import resolve
from tests.helpers import TINY_FLAGS, tiny_config

GROVE = "\nWWWWWWWW\nW{}W\nWP P P W\nWQ    QW\nWWWWWWWW\n"
VARIANT = """
from {package}.configs.substrates import commons_harvest__open as base
{top}

def get_config():
    config = base.get_config()
    config.default_player_roles = ("default",) * 3
    {config}
    return config

def build(roles, config):
    definition = base.build(roles, config)
    definition["simulation"]["map"] = {map!r}.format(("A" * {apples}).ljust(6))
    {more}
    return definition
"""


def variant(path="own.py", **parts):
    defaults = {
        "package": "meltingpot",
        "top": "",
        "config": "",
        "more": "",
        "apples": 6,
        "map": GROVE,
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(VARIANT.format(**defaults | parts))
    return str(path)


def apples(path, seeds):
    substrate = load_substrate(path)
    return [
        substrate.settings(substrate.default_roles, s)["simulation.map"].count("A") for s in seeds
    ]


def rewards(path):
    env, generator = srl.make(path, seed=0), np.random.default_rng(0)
    seats = len(env.reset().observation)
    return {x for _ in range(100) for x in env.step(generator.integers(5, size=seats)).reward} - {0}


def fork(old_layout=False):
    package = Path(shutil.copytree(content_root() / "meltingpot", "fork/meltingpot"))
    lua = package / "lua/modules/component_library.lua"
    lua.write_text(lua.read_text().replace("(self._config.rewardForEating)", "(7)"))
    if old_layout:
        (package / "python").mkdir()
        for name in ("configs", "utils"):
            (package / name).rename(package / "python" / name)
    return package


@pytest.mark.parametrize(
    ("top", "draw"),
    [
        ("from random import randint", "randint(1, 6)"),
        ("import random", "random.Random().randint(1, 6)"),
        ("import random", "(random.seed() or random.randint(1, 6))"),
        ("import numpy as np", "np.random.randint(1, 7)"),
        ("import numpy as np; rng = np.random.default_rng()", "int(rng.integers(1, 7))"),
        ("import random; COUNT = random.randint(1, 6)", "COUNT"),
        ("import secrets", "(1 + secrets.randbelow(6))"),
        ("from os import urandom", "(1 + urandom(1)[0] % 6)"),
        ("import torch", "int(torch.randint(1, 7, ()))"),
        ("from helper import COUNT", "COUNT"),
    ],
)
def test_a_drawn_map_changes_with_the_episode_and_repeats_with_its_seed(top, draw):
    Path("helper.py").write_text("import numpy as np\nCOUNT = np.random.randint(1, 7)")
    path, before = variant(top=top, apples=draw), (random.getstate(), os.urandom, random.seed)
    first = apples(path, range(5))
    assert len(set(first)) > 1
    assert apples(path, range(5)[::-1]) == first[::-1]
    assert (random.getstate(), os.urandom, random.seed) == before


@pytest.mark.parametrize(
    ("top", "draw"),
    [("rng = random.Random(5)", "rng.randint(1, 6)"), ("random.seed(5)", "random.randint(1, 6)")],
)
def test_a_generator_that_the_file_seeds_keeps_its_own_stream(top, draw):
    stream = random.Random(5)
    expected = [stream.randint(1, 6) for _ in range(9)]
    # The first draw is made as the file is checked.
    assert apples(variant(top=f"import random; {top}", apples=draw), [0] * 8) == expected[1:]


def test_a_build_that_draws_nothing_runs_once():
    assert (
        apples(variant(top="calls = []", apples="len(calls.append(0) or calls)"), range(3))
        == [1] * 3
    )


@pytest.mark.parametrize("package", ["meltingpot", "meltingpot.python"])
def test_a_config_in_a_fork_plays_its_lua_and_its_python(package):
    root = fork(old_layout="python" in package)
    folder = root.parent / package.replace(".", "/") / "configs/substrates"
    base = folder / "commons_harvest__open.py"
    base.write_text(base.read_text() + "\nAPPLES = 4\n")
    path = variant(folder / "mine.py", package=package, apples="base.APPLES")
    assert (rewards(path), apples(path, [0]), rewards(variant())) == ({7}, [4], {1})


def test_a_run_records_its_fork_and_notices_a_change_in_it(short_episodes):
    package = fork()
    shutil.copytree(package / "lua/levels/commons_harvest", package / "lua/levels/new_level")
    path = variant(
        package / "configs/substrates/mine.py", more='definition["levelName"] = "new_level"'
    )
    run = srl.train(tiny_config(path), "run")
    content = srl.evaluate(run, "self_play", episodes=1, workers=1).as_dict()["content"]
    assert (content["name"], content["unmodified"]) == (str(Path("fork").resolve()), False)
    assert content["sha256"] in Path("run/config.toml").read_text()
    assert package.resolve() / "lua/levels/new_level/init.lua" in plugins.loaded_files()
    with (package / "lua/levels/new_level/components.lua").open("a") as lua:
        lua.write("-- edited\n")
    with pytest.raises(srl.InputError, match="the content of"):
        srl.train(tiny_config(path), "run", resume=True)


def test_a_config_with_only_lab2d_settings_gets_its_roles_and_actions_from_them():
    text = f"""
        import ml_collections
        from meltingpot.python.configs.substrates import commons_harvest__open as base

        def get_config():
            settings = base.build(("default",) * 3, base.get_config())
            settings["simulation"]["map"] = {GROVE.format("A" * 6)!r}
            return ml_collections.ConfigDict({{"lab2d_settings": settings}})
    """
    Path("tutorial.py").write_text(textwrap.dedent(text))
    env = srl.make("tutorial.py")
    assert (env.roles, env.action_spec()[0].num_values) == (["default"] * 3, 8)
    assert rewards("tutorial.py") == {1}
    with pytest.raises(srl.InputError, match="avatars for 3 players, not 2"):
        srl.make("tutorial.py", roles=["default"] * 2)


def test_an_observation_of_its_own_is_named_and_has_the_shape_that_the_level_gives():
    shutil.copytree(content_root() / "meltingpot/lua/levels/commons_harvest", "level")
    init = Path("level/init.lua")
    hook = """
        local add = avatar_library.Avatar.addObservations
        function avatar_library.Avatar:addObservations(tiles, world, all)
          add(self, tiles, world, all)
          table.insert(all, {name = self:getIndex() .. '.THIRST', type = 'Doubles', shape = {2},
              func = function() return require('system.tensor').DoubleTensor{1, 2, 3} end})
        end
        return api_factory"""
    init.write_text(init.read_text().replace("return api_factory", hook))
    path = variant(more='definition |= {"levelDirectory": ".", "levelName": "level"}')
    with pytest.warns(UserWarning, match="has THIRST.*--observe RGB .* THIRST --allow-privileged"):
        srl.make(path)
    env = srl.make(path, observe=["THIRST"], allow_privileged=True)
    assert env.reset().observation[2]["THIRST"].tolist() == [1, 2, 3]
    assert env.observation_spec()[0]["THIRST"].shape == (3,)


def test_the_configs_sprite_size_is_honoured_or_refused():
    small, large = (variant(f"s{n}.py", more=f'definition["spriteSize"] = {n}') for n in (2, 16))
    assert srl.make(small).reset().observation[0]["RGB"].shape == (22, 22, 3)
    assert resolve(tiny_config(small)).config.observation.sprite_size == 2
    with pytest.raises(srl.InputError, match=r"spriteSize 16.*--sprite-size 8"):
        srl.make(large)
    assert srl.make(large, sprite_size=8).reset().observation[0]["RGB"].shape == (88, 88, 3)


def test_a_character_without_a_prefab_is_named(cli):
    status, _, error = cli("plan", variant(map=GROVE.replace("Q  ", "Q @")), *TINY_FLAGS)
    assert (status, "'@' (row 4, column 4)" in error, ":get_config" in error) == (0, True, False)
    with pytest.raises(srl.InputError, match="'A' stands for the prefab 'aple'"):
        srl.make(variant("typo.py", more='definition["simulation"]["charPrefabMap"]["A"] = "aple"'))


def test_spawn_points_are_counted_for_the_roles_that_were_asked_for():
    path = variant(config='config.default_player_roles = ("default",) * 9')
    assert len(srl.make(path, roles=["default"] * 4).reset().observation) == 4
    for roles, message in ((["default"] * 6, "6 players.*needs 4"), (None, "9 players.*needs 7")):
        with pytest.raises(srl.InputError, match=f"{message}, and the map has 3"):
            srl.make(path, roles=roles)
    with pytest.raises(srl.InputError, match=r"'insideSpawnPoints' \('Q'\) needs 2.*has 0"):
        srl.make(variant("no_q.py", map=GROVE.replace("Q", "P")))


def test_a_missing_point_to_respawn_at_is_explained():
    with pytest.raises(srl.InputError, match=r"'spawnPoints' \('P'\) needs 1"):
        env = srl.make(variant(map="\nWWWW\nWQQW\nWWWW\n"), roles=["default"] * 2, seed=0)
        env.reset()
        for actions in np.random.default_rng(0).integers(5, 8, (500, 2)):
            env.step(actions)
