"""Substrate files as researchers write them: in forks, in older styles, and with drawn maps."""

import importlib.util
import os
import pickle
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
from substrates_rl.planning.resolve import resolve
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


def set_view(**sides):
    """A line for `build`."""
    parts = "[p for o in definition['simulation']['gameObjects'] for p in o['components']]"
    return f"[p['kwargs']['view'].update({sides}) for p in {parts} if p['component'] == 'Avatar']"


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
    [
        ("rng = random.Random(5)", "rng.randint(1, 6)"),
        ("random.seed(5)", "random.randint(1, 6)"),
        ("random.seed(5); unused = random.Random()", "random.randint(1, 6)"),
        ("held = {'a': [random.Random(5).choice]}", "held['a'][0](range(6))"),
        ("draw = (lambda r: lambda: r.integers(6))(np.random.default_rng(5))", "int(draw())"),
        ("rng = np.random.default_rng(5)", "int(rng.spawn(1)[0].integers(6))"),
        ("rng = np.random.RandomState(5)", "rng.randint(6)"),
        (
            "import functools; rng = functools.cache(lambda: random.Random(5))",
            "rng().randint(1, 6)",
        ),
        (
            "import torch; g = torch.Generator().manual_seed(5)",
            "int(torch.randint(6, (), generator=g))",
        ),
        ("import helper", "helper.Maps.rng.randint(1, 6)"),
    ],
)
def test_a_generator_that_the_file_seeds_follows_the_episodes_seed(top, draw):
    Path("helper.py").write_text("import random\nclass Maps: rng = random.Random(5)")
    path = variant(top=f"import random, numpy as np; {top}", apples=draw)
    first = apples(path, range(5))
    assert len(set(first)) > 1
    in_a_worker = pickle.loads(pickle.dumps(load_substrate(path)))
    maps = [in_a_worker.settings(("default",) * 3, seed)["simulation.map"] for seed in (4, 2, 0)]
    assert [text.count("A") for text in maps] == first[::-2]


def test_the_files_own_seed_still_matters():
    paths = [
        variant(f"{n}.py", top=f"import random; r = random.Random({n})", apples="r.randint(1, 6)")
        for n in (1, 2)
    ]
    assert apples(paths[0], range(6)) != apples(paths[1], range(6))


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


def test_prefab_overrides_apply_and_are_the_defaults_of_options():
    path = variant(config="config.prefab_overrides = {'apple': {'Edible': {'rewardForEating': 3}}}")
    assert rewards(path) == {3}
    assert load_substrate(path).option_defaults()["Edible.rewardForEating"] == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"aple": {"Edible": {"rewardForEating": 3}}}, "prefab in prefab_overrides.*'apple'"),
        ({"apple": {"Edibel": {"rewardForEating": 3}}}, "component of 'apple'.*'Edible'"),
        ({"apple": {"Edible": 3}}, "has 3 in place of a dict"),
    ],
)
def test_a_wrong_override_is_named(overrides, message):
    with pytest.raises(srl.InputError, match=message):
        srl.make(variant(config=f"config.prefab_overrides = {overrides}"))


def test_settings_that_are_added_to_an_official_config_are_played():
    text = f"""
        import meltingpot

        def get_config():
            config = meltingpot.substrate.get_config("commons_harvest__open").unlock()
            settings = config.lab2d_settings_builder(config=config, roles=("default",) * 3)
            settings["simulation"]["map"] = {GROVE.format("AA    ")!r}
            config.lab2d_settings = settings
            return config
    """
    Path("few.py").write_text(textwrap.dedent(text))
    assert (len(srl.make("few.py").roles), apples("few.py", [0])) == (3, [2])


@pytest.mark.skipif(bool(importlib.util.find_spec("reactivex")), reason="Melting Pot can run here")
def test_melting_pots_front_modules_give_configs_and_explain_what_they_cannot_build():
    top = "from meltingpot import bot, scenario, substrate"
    count = "(len(scenario.get_config('coins_0').roles) + len(bot.BOTS & substrate.SUBSTRATES))"
    assert apples(variant(top=top, apples=count), [0]) == [2]
    with pytest.raises(srl.InputError, match=r"need reactivex.*substrates_rl\.make"):
        srl.make(variant("b.py", top=top, more="substrate.build('coins', roles=['default'] * 2)"))


def test_a_users_lua_prints_to_standard_error_and_stock_lua_is_quiet(capfd):
    srl.make("hidden_agenda").reset()
    assert capfd.readouterr() == ("", "")
    shutil.copytree(content_root() / "meltingpot/lua/levels/commons_harvest", "level")
    init = Path("level/init.lua")
    init.write_text(
        f"print(1, nil, require('common.helpers').tostring{{pear = 2}})\n{init.read_text()}"
    )
    srl.make(variant(more='definition |= {"levelDirectory": ".", "levelName": "level"}'))
    out, err = capfd.readouterr()
    assert not out and "1\tnil\t" in err and "pear" in err


def test_cells_in_a_tree_whose_objects_are_not_a_list():
    simulation = fork() / "lua/modules/base_simulation.lua"
    start = "function BaseSimulation:getAllGameObjects()\n"
    by_id = (
        "local all = {} for i, x in ipairs(self._variables.gameObjects) do all['_' .. i] = x end"
    )
    simulation.write_text(
        simulation.read_text().replace(start, f"{start}{by_id} do return all end\n")
    )
    names = [
        srl.make(variant(p), observe=["CELLS"]).adapter.cell_names for p in ("fork/a.py", "a.py")
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"map": "\n" + ("W" * 300 + "\n") * 300}, "300 rows of 300 cells"),
        ({"more": set_view(forward=9000)}, "Avatar.view.forward is 9,000"),
        ({"config": "config.default_player_roles = ('default',) * 9000"}, "more than 256 players"),
    ],
)
def test_a_file_that_would_take_gigabytes_is_refused(parts, message):
    with pytest.raises(srl.InputError, match=message):
        srl.make(variant(**parts))


def with_a_bot(path, bots):
    scenario = srl.CustomScenario(
        substrate=path, focal=[0], background=["commons_harvest__open__free_0"]
    )
    return srl.make(scenario, bots=bots, seed=0)


def test_an_official_bot_plays_a_users_substrate_that_fits(bots):
    env = with_a_bot(variant(), bots)
    env.reset()
    assert sum(env.step([0]).observation[0]["COLLECTIVE_REWARD"] for _ in range(60)) > 0


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"more": set_view(forward=5)}, r"RGB of shape \(88, 88, 3\)"),
        ({"more": set_view(forward=5, backward=5)}, r"row and column \(9, 5\)"),
        ({"config": "config.action_set = config.action_set[::-1]"}, "action 0 must be no-op"),
    ],
)
def test_a_bot_that_does_not_fit_says_why(parts, message, bots):
    with pytest.raises(srl.InputError, match=message):
        with_a_bot(variant(**parts), bots)
