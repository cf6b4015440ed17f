"""Opt-in: `make test-tensorflow`. It installs TensorFlow into an environment of its own."""

import collections
import os

import numpy as np
import pytest

import substrates_rl as srl
from benchmarks import measure
from benchmarks.peers.venvs import peer_command
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.episodes import Seat
from substrates_rl.players.match import Match
from substrates_rl.players.sources import player_source

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("TEST_TENSORFLOW"), reason="opt-in: make test-tensorflow"
    ),
    pytest.mark.timeout(3600),
]


def record_episode(bot, config, bots, path):
    """The bot fills its roles' seats but one. Saves what the last saw; returns what it did."""
    substrate = load_substrate(config.substrate)
    roles = substrate.default_roles
    if not set(roles) & set(config.roles):
        roles = [min(config.roles)] * len(roles)
    seat = max(seat for seat, role in enumerate(roles) if role in config.roles)
    background = {role: [bot if role in config.roles else "random"] for role in roles}
    custom = srl.CustomScenario(background=background, roles=roles, focal=[0 if seat else 1])
    scenario = custom.resolve(substrate.name)
    episode = Match(scenario, player_source("random", substrate), Backgrounds(bots)).start([0])
    seen, actions = collections.defaultdict(list), []
    while episode.running[0]:
        for key in substrate.published_observations - {"WORLD.RGB"}:
            seen[key].append(episode.batch.level(0, 8).observe(key, seat))
        seen["reward"].append(episode.batch.rewards[0, seat])
        episode.act()
        actions.append(int(episode.actions[0, seat]))
        episode.step()
    np.savez(path, bot=bot, seed=Seat(episode, 0, seat, bot).seed, **seen)
    return actions


def test_every_model_takes_tensorflows_actions_over_a_whole_episode(bots, tmp_path):
    configs = import_upstream(content_root(), "configs.bots").BOT_CONFIGS
    # The last bot of each model: for a puppet, one with a puppeteer that reacts.
    by_model = {"/".join(c.model_path.split("/")[-2:]): name for name, c in sorted(configs.items())}
    models = [str(path.parent.relative_to(bots)) for path in bots.glob("*/*/saved_model.pb")]
    ours = {}
    for bot in (by_model[model] for model in models):
        path = str(tmp_path / f"{bot}.npz")
        ours[path] = record_episode(bot, configs[bot], bots, path)
    theirs = measure.run(peer_command("tensorflow", "stock_actions", bots, *ours)).report
    print(f"{len(ours)} models, {sum(map(len, ours.values())):,} steps")
    assert len(ours) == len(models) > 0
    assert theirs == ours
