import numpy as np
import pytest

from substrates_rl.engine.catalogue import load_substrate


@pytest.mark.parametrize(
    "view",
    [
        {},
        {"centered": True},
        {"centered": True, "forward": 2, "left": 1, "right": 4},
        {"forward": 2, "backward": 3, "left": 1},
        {"forward": 0, "backward": 0, "left": 0},
    ],
)
def test_a_player_sees_itself_in_its_own_cell(view):
    options = {f"Avatar.view.{side}": value for side, value in view.items()}
    substrate = load_substrate("commons_harvest__open", options)
    level = substrate.level(substrate.default_roles)
    level.reset(0)
    _, sprites = level.layer_legend()
    for seen in level.sprites():
        is_self = np.char.startswith(np.array(sprites)[seen], "Self")
        assert np.argwhere(is_self)[:, :2].tolist() == [list(level.own_cell())]
