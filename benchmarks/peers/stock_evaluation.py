"""Melting Pot's own evaluation of a random policy: CONTENT BOTS SCENARIO EPISODES."""

import json
import random
import sys
import time
from typing import Any

from benchmarks.peers.stock import import_stock, use_bots


class RandomPolicy:
    def __init__(self, actions: int) -> None:
        self._actions = actions
        self.steps = 0

    def initial_state(self) -> None:
        return None

    def step(self, timestep: Any, prev_state: None) -> tuple[int, None]:
        self.steps += 1
        return random.randrange(self._actions), None

    def close(self) -> None:
        pass


def main(content: str, bots: str, name: str, episodes: str) -> None:
    use_bots(content, bots)
    factory = import_stock(content, "scenario").get_factory(name)
    evaluation = import_stock(content, "utils.evaluation.evaluation")
    roles = factory.focal_player_roles()
    policy = RandomPolicy(factory.action_spec().num_values)
    population = import_stock(content, "utils.scenarios.population").Population(
        policies={"random": policy}, names_by_role=dict.fromkeys(roles, ("random",)), roles=roles
    )
    returns = []
    start = time.perf_counter()
    # coins draws its map once for each environment, and we for each episode.
    batches = [1] * int(episodes) if name.startswith("coins") else [int(episodes)]
    for batch in batches:
        with factory.build() as scenario:
            results = evaluation.run_and_observe_episodes(population, scenario, batch)
        returns += results.focal_per_capita_return.tolist()
    steps = policy.steps // len(roles) - len(returns)
    print(json.dumps({"returns": returns, "steps": steps, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
