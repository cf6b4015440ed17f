"""A scripted forager, written on CELLS. It plays commons harvest, clean up and coins.

substrates-rl evaluate examples/scripted_agent.py:population --substrate commons_harvest__open
"""

import collections
import random

import dm_env
import numpy as np

import substrates_rl as srl

STEPS = {"forward": (-1, 0), "step_left": (0, -1), "step_right": (0, 1), "backward": (1, 0)}
WANDERING = ["forward", "forward", "forward", "turn_left"]


class Forager:
    """Takes the shortest way to the nearest food in view, and otherwise wanders."""

    def __init__(self, substrate: str) -> None:
        env = srl.make(substrate, observe=["CELLS"])
        names = [name.lower() for name in env.adapter.cell_names]
        self.is_food = np.array([name.startswith(("apple", "coin")) for name in names])
        self.is_wall = np.array(["wall" in name for name in names])
        self.actions, self.home = env.action_names, env.adapter.own_cell

    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        _, objects, players = timestep.observation["CELLS"].transpose(2, 0, 1)
        is_free = ~self.is_wall[objects] & (players == 0)
        action = self.first_step(self.is_food[objects], is_free)
        if action is None:
            is_blocked = not is_free[self.home[0] - 1, self.home[1]]
            action = "turn_right" if is_blocked else random.choice(WANDERING)
        return self.actions.index(action), None

    def first_step(self, is_food: np.ndarray, is_free: np.ndarray) -> str | None:
        """Searches breadth first, and gives the first move of the way to the nearest food."""
        queue, unvisited = collections.deque([(self.home, None)]), np.pad(is_free, (0, 1))
        while queue:
            (row, column), first = queue.popleft()
            for move, (down, right) in STEPS.items():
                if unvisited[cell := (row + down, column + right)]:
                    if is_food[cell]:
                        return first or move
                    unvisited[cell] = False
                    queue.append((cell, first or move))
        return None

    def close(self) -> None:
        pass


def population(substrate: str) -> srl.PolicyPopulation:
    return srl.PolicyPopulation({"forager": Forager(substrate)}, observation={"observe": ["CELLS"]})
