import hashlib
import json

import numpy as np
import pytest

from substrates_rl._util.seeds import derive_seed
from substrates_rl.engine.catalogue import (
    LAB2D_PLAYERS,
    load_substrate,
    melting_pot_names,
    substrate_names,
)
from substrates_rl.engine.changes import SHORTCUT_SAFE
from substrates_rl.engine.level import Outcome
from substrates_rl.errors import InputError
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import Match
from substrates_rl.players.selection import find_scenario
from substrates_rl.players.sources import player_source
from tests.helpers import ARENA, KITCHEN, python, random_actions


def fingerprint(name, seed=2**62 + 1, steps=40, reference=False, played=None, options=None):
    """A hash of all that an episode shows. `reference` runs Melting Pot's own Lua loops."""
    substrate = load_substrate(name, options or {})
    roles, script = played or (substrate.default_roles, random_actions(substrate, steps))
    level = substrate.level(roles)
    if reference:
        settings = level._settings
        level._settings = lambda seed: {**settings(seed), "prelude.reference": "true"}
    level.reset(seed)
    for key in substrate.published_observations - {"WORLD.RGB"}:
        assert substrate.observation_spec(key) == level.observation_specs()[key], (name, key)
    digest = hashlib.sha256()
    for step, actions in enumerate(script):
        if level.step(actions):
            break
        digest.update(level.rewards.tobytes() + repr(level.events()).encode())
        digest.update(level.sprites().tobytes())
        for key in sorted(substrate.published_observations) if step % 10 == 0 else ():
            for seat in (0, len(actions) - 1):
                digest.update(np.asarray(level.observe(key, seat)).tobytes())
            assert "RGB" in key or np.array_equal(
                level.observe_all(key)[seat], level.observe(key, seat)
            )
    assert level.sprites().shape[1:] == level.observe("LAYER", 0).shape
    return digest.hexdigest()


SAFE_OPTIONS = {"gift_refinements": {"FixedRateRegrow.regrowRate": 0.05, "GiftBeam.beamRadius": 2}}


@pytest.mark.parametrize("name", SAFE_OPTIONS)
def test_options_that_keep_the_shortcuts_play_as_upstream_does(name):
    assert {key for options in SAFE_OPTIONS.values() for key in options} == set(SHORTCUT_SAFE)
    substrate = load_substrate(name, options := SAFE_OPTIONS[name])
    assert "prelude.own" not in substrate.settings(substrate.default_roles, 0)
    fast, plain = (
        fingerprint(name, 1, 120, reference, options=options) for reference in (False, True)
    )
    assert fast == plain


def test_the_catalogue_has_every_substrate():
    assert len(melting_pot_names()) == 49
    assert len(substrate_names()) == 52


@pytest.mark.parametrize("quarter", range(4))
def test_a_seed_gives_one_episode_in_any_process_with_or_without_the_lua_shortcuts(quarter):
    names = substrate_names()[quarter::4]
    code = (
        "import json, sys; from tests.engine.test_substrates import fingerprint\n"
        f"print(json.dumps({{name: fingerprint(name, reference=True) for name in {names}}}))\n"
        "assert not {'tensorflow', 'jax', 'meltingpot'} & set(sys.modules)"
    )
    other = python(code, PYTHONHASHSEED=str(quarter + 1))
    assert (other.returncode, other.stderr) == (0, "")
    # Any chatter of the engine's would break the JSON.
    assert json.loads(other.stdout) == {name: fingerprint(name) for name in names}


@pytest.mark.parametrize(
    "name",
    [
        *(ARENA, KITCHEN, "lab2d/commons_harvest", "allelopathic_harvest__open", "coop_mining"),
        *("chemistry__two_metabolic_cycles", "daycare", "externality_mushrooms__dense"),
        *("factory_commons__either_or", "fruit_market__concentric_rivers", "gift_refinements"),
        *("hidden_agenda", "paintball__capture_the_flag", "paintball__king_of_the_hill"),
        *("boat_race__eight_races", "commons_harvest__partnership", "territory__inside_out"),
    ],
)
def test_long_episodes_repeat_too(name):
    """Each level that has shortcuts of its own, for long enough that its idle parts wake."""
    steps = 200 if name.startswith(("chemistry", "fruit")) else 400
    assert fingerprint(name, steps=steps) == fingerprint(name, steps=steps, reference=True)


def assert_skilled_play_repeats(name, bots, steps):
    scenario = find_scenario(name, None)
    match = Match(
        scenario, player_source("random", load_substrate(scenario.substrate)), Backgrounds(bots)
    )
    episode = match.start([3])
    script = []
    while episode.running[0] and len(script) < steps:
        episode.act()
        script.append(episode.actions[0].copy())
        episode.step()
    played = scenario.roles, script
    prints = [
        fingerprint(scenario.substrate, 3, 0, reference, played) for reference in (False, True)
    ]
    assert prints[0] == prints[1], name


@pytest.mark.parametrize("name", ["clean_up_0", "commons_harvest__open_0", f"{KITCHEN}_0"])
def test_the_shortcuts_hold_in_states_that_only_skilled_players_reach(name, bots):
    assert_skilled_play_repeats(name, bots, 400)


def test_episodes_share_a_look_only_if_their_sprites_are_drawn_alike():
    def looks(name, seeds=range(6)):
        substrate = load_substrate(name)
        level, found = substrate.level(substrate.default_roles), {}
        for seed in seeds:
            level.reset(seed)
            for seat, cells in enumerate(level.sprites()):
                tiles = level.observe("RGB", seat).reshape(len(cells), 8, -1, 8, 3)
                for y, x in np.ndindex(cells.shape[:2]):
                    known, tile = found.setdefault(level.sprite_set, {}), tiles[y, :, x].tobytes()
                    assert known.setdefault(cells[y, x].tobytes(), tile) == tile
        return len(found)

    assert looks(ARENA) == 1
    assert looks("coins") > 2
    assert looks("lab2d/clean_up", seeds=[0, 0]) == 2  # Without our shortcuts, none is shared.


@pytest.mark.parametrize("other", [1, 2**32, 2**53, 2**62])
def test_every_part_of_a_seed_counts(other):
    assert fingerprint(ARENA, seed=0, steps=1) != fingerprint(ARENA, seed=other, steps=1)


def test_derived_seeds_do_not_collide():
    paths = [(s, "train", env, i) for s in range(12) for env in range(120) for i in range(120)]
    assert len({derive_seed(*path) for path in paths}) == len(paths)


def test_coins_draws_a_new_map_for_each_episode():
    coins = load_substrate("coins")
    maps = [coins.settings(coins.default_roles, seed)["simulation.map"] for seed in (0, 1, 2, 3, 0)]
    assert len(set(maps)) > 2
    assert maps[0] == maps[-1]


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        (KITCHEN, Outcome.TRUNCATED),
        ("lab2d/clean_up", Outcome.TRUNCATED),
        ("coins", Outcome.TERMINATED),
    ],
)
def test_the_time_limit_truncates_and_an_earlier_end_terminates(name, ending):
    substrate = load_substrate(name)
    level = substrate.level(substrate.default_roles)
    level.reset(0)
    outcomes = map(level.step, random_actions(substrate, 5000))
    assert next(outcome for outcome in outcomes if outcome) is ending


def test_a_factorys_hopper_takes_an_item_without_aborting():
    code = (  # In this episode it does so at step 33.
        "from tests.engine.test_substrates import *\n"
        "substrate = load_substrate('factory_commons__either_or')\n"
        "level = substrate.level(substrate.default_roles); level.reset(100)\n"
        "for actions in random_actions(substrate, 60, seed=100): level.step(actions)"
    )
    result = python(code)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_action_moves_its_own_seat_only():
    substrate = load_substrate("allelopathic_harvest__open")  # Seat 10 sorts before seat 2.
    level = substrate.level(substrate.default_roles)
    level.reset(0)
    turn = next(index for index, action in enumerate(substrate.action_set) if action["turn"])
    for seat in (1, 10, 15):
        before = [level.observe("ORIENTATION", other) for other in range(16)]
        level.step(turn * (np.arange(16) == seat))
        after = [level.observe("ORIENTATION", other) for other in range(16)]
        assert np.flatnonzero(np.not_equal(before, after)).tolist() == [seat]


def test_rewards_are_the_engines_own_for_each_seat():
    substrate = load_substrate("commons_harvest__open")
    level, total = substrate.level(substrate.default_roles), 0
    level.reset(0)
    for actions in random_actions(substrate, 100):
        level.step(actions)
        by_seat = [level._lab2d.observation(f"{seat + 1}.REWARD") for seat in range(7)]
        assert level.rewards.tolist() == by_seat
        assert level.observe("COLLECTIVE_REWARD", 3) == sum(by_seat)
        total += sum(by_seat)
    assert total > 0


def test_lab2d_levels_need_no_content(tmp_path):
    code = (
        "import substrates_rl as srl\n"
        f"for name in {list(LAB2D_PLAYERS)}: srl.make(name).reset()\n"
        "import sys; assert 'torch' not in sys.modules"
    )
    result = python(code, SUBSTRATES_RL_CACHE=str(tmp_path / "cache"))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not (tmp_path / "cache").exists()


def test_a_lab2d_action_set_is_noop_then_each_value_of_each_control():
    pressed = [
        {control: value for control, value in action.items() if value}
        for action in load_substrate("lab2d/commons_harvest").action_set
    ]
    moves = [{"move": value} for value in (1, 2, 3, 4)]
    assert pressed == [{}, *moves, {"turn": -1}, {"turn": 1}, {"zap": 1}]


def test_an_unknown_role_names_the_valid_ones():
    with pytest.raises(InputError, match=r"did you mean 'parent'.*child, parent"):
        load_substrate("daycare").check_roles(["child", "parnet"])
