"""The `[network]` and `[ppo]` tables of a config."""

from typing import Annotated, ClassVar, Literal

import pydantic

from substrates_rl.settings import Count, Options, Plugin, Settings, setting


class NetworkSettings(Settings):
    table: ClassVar[str] = "network"

    encoder: Plugin | None = setting(
        None,
        "conv8x8, conv3x3, patch, layers or FILE.py:Class; left out, the one for the sprite size",
    )
    encoder_options: Options = setting({}, "keyword arguments for the encoder")
    core: Plugin = setting("lstm", "the recurrent core: lstm, gru, none or FILE.py:Class")
    core_options: Options = setting({}, "keyword arguments for the core")
    sharing: Literal["none", "role", "all"] = setting(
        "none", "which agents share a network; none gives each agent its own"
    )
    mlp: tuple[Annotated[Count, pydantic.Field(le=8192)], ...] = setting(
        (64, 64), "widths of the layers between encoder and core", max_length=16
    )
    core_size: Count = setting(
        128, "width of the core's state, a multiple of 16", multiple_of=16, le=2048
    )
    fast_path: bool = setting(
        True, "tile ids, lookups and stacked agents; off, plain pixels and Conv2d, agent by agent"
    )


class PPOSettings(Settings):
    table: ClassVar[str] = "ppo"

    sequence_length: Count = setting(32, "steps that a gradient flows back through the core")
    epochs: Count = setting(2, "passes over each rollout", le=1000)
    minibatches: Count = setting(4, "gradient steps in each pass")
    learning_rate: float = setting(1e-3, "Adam's step size", gt=0)
    gamma: float = setting(0.995, "discount for each step", ge=0, le=1)
    gae_lambda: float = setting(0.8, "GAE's lambda for the advantages", ge=0, le=1)
    value_lambda: float = setting(0.98, "lambda for the value's targets", ge=0, le=1)
    clip: float = setting(0.2, "how far a probability ratio may leave 1", gt=0)
    entropy_cost: float = setting(0.015, "weight of the entropy bonus", ge=0)
    value_cost: float = setting(0.5, "weight of the value's squared error", ge=0)
    max_grad_norm: float = setting(0.5, "each network's gradient is clipped to this norm", gt=0)
    scale_rewards: bool = setting(True, "divide rewards by the spread of the discounted return")
