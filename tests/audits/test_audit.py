import json
import warnings

import numpy as np
import pytest
from PIL import Image

import substrates_rl as srl
from substrates_rl.adapters.unsafe_sizes import known
from substrates_rl.audits.confusions import Tiles
from substrates_rl.audits.survey import Cell, Survey
from substrates_rl.audits.text import summary
from substrates_rl.engine.catalogue import melting_pot_names
from tests.helpers import tiny_config


def serious(result, rescale):
    return {frozenset(c["things"]) for c in result["confusions"][rescale] if c["matters"]}


def test_players_look_like_coins_by_engine_and_not_by_area(cli):
    status, output, _ = cli("audit", "Coins", "--json", "--out", "é")
    [result] = json.loads(output)
    assert (status, result["distinct_tiles"]) == (0, {"full": 18, "area": 10, "engine": 4})
    pairs = [{name[:4] for name in c["things"]} for c in result["confusions"]["engine"]]
    assert pairs == [{"coin", "play"}] * 2
    assert serious(result, "engine")
    assert not serious(result, "area")
    assert result["recommendation"] == {"sprite_size": 1, "rescale": "area"}
    assert summary(result) == known()["coins"]
    picture = np.array(Image.open(result["picture"]))[78:126]
    full_a, full_b, small_a, small_b = (picture[:, x : x + 48] for x in (8, 64, 128, 184))
    assert (full_a != full_b).any()
    assert (small_a == small_b).all()


def test_berries_vanish_by_engine(cli):
    status, output, _ = cli("audit", "allelopathic_harvest__open", "--steps", 30)
    by_engine = output.partition("  area at")[0]
    assert status == 0
    assert all(f"UnripeBerry_{colour} vanishes" in by_engine for colour in (1, 2, 3))


def test_a_rare_coincidence_does_not_matter_and_a_lost_thing_does():
    def cell(sprites, colour, small, sightings):
        drawn = {8: np.full((8, 8, 3), colour, np.uint8), 1: np.full((1, 1, 3), small, np.uint8)}
        return Cell(sprites, drawn, sightings)

    cells = [
        cell(("Grass.N",), 10, 10, 1000),
        cell(("Grass.N", "Key.N"), 200, 12, 5),
        cell(("Apple.N",), 100, 100, 50),
        cell(("Avatar1.N",), 150, 150, 39),
        cell(("Avatar2.N",), 250, 100, 1),
    ]
    roles = {
        "Grass": "floor",
        "Key": "object",
        "Apple": "object",
        "Avatar1": "player",
        "Avatar2": "player",
    }
    found = Tiles(Survey(cells, roles, 1)).confusions(1, "engine")
    assert [(c.things, c.share, c.exact, c.matters) for c in found] == [
        (("Key", "floor"), 1, False, True),
        (("player", "Apple"), 1 / 40, True, False),
    ]


def test_training_warns_of_a_known_loss_and_names_a_safe_choice():
    assert sorted(known()) == melting_pot_names()
    with pytest.warns(UserWarning, match="coin.* player.*--sprite-size 1 --rescale area"):
        srl.train(tiny_config("coins", observation={"sprite_size": 1}))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "in coins")
        srl.train(tiny_config("coins", observation={"sprite_size": 1, "rescale": "area"}))


def test_a_lab2d_level_is_audited_by_its_sprites_names():
    [result] = srl.audit("lab2d/clean_up", 2, steps=20)
    assert result["distinct_tiles"]["full"] >= result["distinct_tiles"]["engine"] > 5
