"""An agent that is any function from text to text. Put a language model in place of `reply`.

substrates-rl evaluate examples/text_agent.py:agent --substrate commons_harvest__open
"""

import random
import re
from collections.abc import Callable

import dm_env

import substrates_rl as srl


def reply(prompt: str) -> str:
    """Stands in for a model: it heads for the first apple that the prompt lists."""
    if apple := re.search(r"- Apple: \d+ (\w+)", prompt):
        moves = {"ahead": "forward", "behind": "backward", "left": "step_left"}
        return f"I see an apple, so: {moves.get(apple[1], 'step_right')}"
    return random.choice(["forward", "forward", "turn_left"])


class TextAgent:
    def __init__(self, substrate: str, answer: Callable[[str], str]) -> None:
        self.env, self.answer = srl.make(substrate), answer  # It only lends its vocabulary.

    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        actions = self.env.action_names
        prompt = (
            f"{self.env.describe(timestep.observation)}\nYour last reward: {timestep.reward:g}\n"
            f"End your answer with one of: {', '.join(actions)}"
        )
        named = [
            word for word in re.findall(r"[\w+-]+", self.answer(prompt).lower()) if word in actions
        ]
        return actions.index(named[-1]) if named else 0, None

    def close(self) -> None:
        pass


def agent(substrate: str) -> TextAgent:
    return TextAgent(substrate, reply)
