import numpy as np

from substrates_rl.engine.batch import LuaBatch
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.events import EventKinds, seat_events
from tests.helpers import random_actions


def test_a_batch_plays_what_its_levels_would_alone_and_leaves_the_idle_ones():
    substrate = load_substrate("commons_harvest__open")
    roles, seen = substrate.default_roles, set()
    batch, levels = LuaBatch(substrate, roles, 3, [1], EventKinds()), {}
    for env in range(3):
        batch.reset(env, seed=env)
        levels[env] = substrate.level(roles, 1)
        levels[env].reset(env)
    for step, actions in enumerate(random_actions(substrate, 300).reshape(100, 3, -1)):
        running = np.array([True, step % 2 == 0, True])
        batch.step(actions, running)
        for env, level in levels.items():
            if running[env]:
                level.step(actions[env])
            events = list(seat_events(level.events())) if running[env] else []
            assert batch.events.named(env) == events
            assert batch.rewards[env].tolist() == (level.rewards * running[env]).tolist()
            assert np.array_equal(batch.observe("POSITION")[env], level.observe_all("POSITION"))
            seen |= {event.name for event in events}
    assert {"edible_consumed", "zap.source", "zap.target"} <= seen
