import pytest
import torch

import substrates_rl as srl
from tests.helpers import tiny_config, without_timings


def config(**changes):
    """Eight updates of 16 steps, in episodes that last 4 steps at first, and then 8."""
    games = {"substrate_options": {"episode_length": 8}, "early_options": {"episode_length": 4}}
    values = {"steps": 8 * 64, "early_share": 0.5, "rollout": {"envs": 2, "steps": 16}}
    return tiny_config(**games | values | changes)


def test_episodes_are_of_the_variant_until_its_share_of_the_budget_is_spent():
    alone, together = (srl.train(config(workers=n)) for n in (1, 2))
    assert [line["is_early"] for line in alone.metrics] == [True] * 4 + [False] * 4
    lengths = [line["episode_length"] for line in alone.metrics]
    assert (lengths[:4], lengths[5:]) == ([4] * 4, [8] * 3)
    assert alone.population.substrate_options == {"episode_length": 8}
    assert without_timings(alone.metrics) == without_timings(together.metrics)
    assert torch.equal(alone.population.weights, together.population.weights)


@pytest.mark.parametrize(("updates", "length"), [(2, 4), (5, 8)])
def test_a_resumed_run_starts_in_the_game_that_is_due(updates, length):
    def stop(line):
        if line["update"] == updates:
            raise srl.StopTraining

    run = srl.train(config(), callbacks=[stop])
    assert srl.train({}, run.path, resume=True).metrics[updates]["episode_length"] == length


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Avatar.view.forward": 2}, r"^early_options cannot .* RGB the shape \(32, 40, 3\)"),
        ({"CookingPot.cookingTim": 1}, "did you mean 'CookingPot.cookingTime'"),
        ({"CookingPot.cookingTime": "long"}, "^early_options: .* must be"),
    ],
)
def test_options_that_cannot_be_played_are_refused_at_once(options, message):
    with pytest.raises(srl.InputError, match=message):
        srl.plan(config(early_options=options))
