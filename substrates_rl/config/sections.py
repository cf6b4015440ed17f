"""A config's tables for the rollout, the co-players, the network, the replay and each algorithm."""

from typing import Annotated, ClassVar, Literal, Self

import pydantic

from substrates_rl.config.schedule import Budget, Schedule, Steps
from substrates_rl.config.settings import Count, Options, Plugin, Plugins, Settings, Whole, setting
from substrates_rl.errors import InputError


class RolloutSettings(Settings):
    table = "rollout"

    envs: Count = setting(8, "environments that run side by side", le=4096)
    steps: Count = setting(128, "steps of each environment between updates", le=100_000)
    episode_steps: Count | None = setting(
        None, "truncates training episodes at this many steps; left out, no limit"
    )


class CoPlayerSettings(Settings):
    table = "co_players"

    seats: tuple[pydantic.NonNegativeInt, ...] = setting((), "seats, from 0, that do not learn")
    policies: Plugins = setting(
        ("random",),
        "their policies: random, noop, run:FOLDER, zoo:SUBSTRATE, a bot, or FILE.py:factory",
    )
    bots: str | None = setting(None, "the official bots' folder, if not the fetched ones")
    weights: tuple[pydantic.NonNegativeFloat, ...] = setting(
        (), "how often each of the policies is drawn; left out, each agent equally often"
    )

    @pydantic.model_validator(mode="after")
    def _check_use(self) -> Self:
        if not self.seats and self.policies != ("random",):
            raise InputError("co_players.policies needs co_players.seats, such as [6, 7].")
        if self.seats and not self.policies:
            raise InputError("co_players.policies is empty; name a policy, or leave it out.")
        if self.weights and (len(self.weights) != len(self.policies) or not any(self.weights)):
            raise InputError(
                f"co_players.weights needs one number for each of the {len(self.policies)} "
                f"policies, and not all 0, unlike {list(self.weights)}."
            )
        return self


class NetworkSettings(Settings):
    table: ClassVar[str] = "network"

    encoder: Plugin | None = setting(
        None,
        "conv8x8, conv3x3, patch, narrow, cells, attention, layers or FILE.py:Class; left out, by "
        "the view",
    )
    encoder_options: Options = setting({}, "keyword arguments for the encoder")
    core: Plugin = setting(
        "lstm", "the recurrent core: lstm, lstm_mlp, gru, mingru, none or FILE.py:Class"
    )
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
    layer_norm: bool = setting(
        False, "standardise the outputs of the mlp's layers, before the ReLU"
    )


class PPOSettings(Settings):
    table: ClassVar[str] = "ppo"

    sequence_length: Count = setting(32, "steps that a gradient flows back through the core")
    epochs: Count = setting(2, "passes over each rollout", le=1000)
    minibatches: Count = setting(4, "gradient steps in each pass")
    optimiser: Literal["adam", "muon"] = setting(
        "adam", "muon uses Muon for the hidden layers' matrices, and Adam for the rest"
    )
    learning_rate: float = setting(1e-3, "the optimiser's step size", gt=0)
    gamma: float = setting(0.995, "discount for each step", ge=0, le=1)
    gae_lambda: float = setting(0.8, "GAE's lambda for the advantages", ge=0, le=1)
    value_lambda: float = setting(0.98, "lambda for the value's targets", ge=0, le=1)
    advantage_damping: float = setting(
        0.0, "added to the standard deviation that normalises advantages", ge=0
    )
    clip: float = setting(0.2, "the probability ratio is clipped to 1 plus or minus this", gt=0)
    entropy_cost: float = setting(0.015, "weight of the entropy bonus", ge=0)
    value_cost: float = setting(0.5, "weight of the value's squared error", ge=0)
    max_grad_norm: float = setting(0.5, "each network's gradient is clipped to this norm", gt=0)
    scale_rewards: bool = setting(
        True, "divide rewards by the standard deviation of the discounted return"
    )
    anneal_steps: Steps | None = setting(
        None, "when the final values are reached: 0.5 of the budget, 2M or 90s; left out, its end"
    )
    final_learning_rate: float | None = setting(
        None, "the learning rate after annealing; left out, it is constant", gt=0
    )
    final_entropy_cost: float | None = setting(
        None, "the entropy cost after annealing; left out, it is constant", ge=0
    )
    learning_rate_warmup: Steps | None = setting(
        None, "when the rate has risen from a fiftieth: 0.1 of the budget, 300k or 90s"
    )
    weight_decay: float = setting(
        0.0,
        "each step shrinks the hidden layers' matrices by this times the learning rate",
        ge=0,
        le=10,
    )

    @pydantic.model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.anneal_steps and (self.final_learning_rate, self.final_entropy_cost) == (
            None,
            None,
        ):
            raise InputError(
                "ppo.anneal_steps goes with ppo.final_learning_rate or ppo.final_entropy_cost: "
                "give a final value, or leave it out."
            )
        return self


class ScheduledPPOSettings(PPOSettings):
    """The `ppo` table as an algorithm gets it, with the budget that its schedules follow."""

    budget: Budget = Budget()

    def after(self, agent_steps: int, seconds: float = 0.0) -> Self:
        """Returns a copy with the learning rate and the entropy cost annealed to this point."""
        progress, now = self.budget.progress(agent_steps, seconds), {}
        for name in ("learning_rate", "entropy_cost"):
            if (final := getattr(self, f"final_{name}")) is not None:
                schedule = Schedule(getattr(self, name), final, self.anneal_steps or 1.0)
                now[name] = schedule.at(progress)
        if self.learning_rate_warmup:
            factor = Schedule(1 / 50, 1, self.learning_rate_warmup).at(progress)
            now["learning_rate"] = factor * now.get("learning_rate", self.learning_rate)
        return self.model_copy(update=now)


class ReplaySettings(Settings):
    table: ClassVar[str] = "replay"

    capacity: Count = setting(500_000, "agent steps kept, of all agents together", le=10**10)
    warmup_steps: Whole = setting(20_000, "agent steps of random play before learning", ge=0)
    learn_every: Count = setting(64, "one agent's new steps for each of its gradient steps")
    batch_sequences: Count = setting(16, "one agent's sequences in a gradient step", le=65_536)
    sequence_length: Count = setting(16, "steps in a sequence, after the burn-in", le=10_000)
    burn_in: Whole = setting(
        4, "steps before a sequence that refresh the stored recurrent state", ge=0, le=10_000
    )
    estimator: Literal["n_step", "retrace"] = setting("n_step", "how targets are computed")
    n_steps: Count = setting(5, "rewards in an n-step target, up to sequence_length; 1 for SAC")
    retrace_lambda: float = setting(0.9, "how slowly Retrace's traces decay", ge=0, le=1)
    sampler: Literal["uniform", "prioritised"] = setting("uniform", "how sequences are drawn")
    priority_exponent: float = setting(0.9, "0 draws uniformly, 1 by priority", ge=0, le=1)
    importance_exponent: float = setting(
        0.6, "importance-sampling correction: 0 is none, 1 is full", ge=0, le=1
    )
    save: bool = setting(True, "write the replay to the run's folder when training stops")


class OffPolicySettings(Settings):
    learning_rate: float = setting(5e-4, "Adam's step size", gt=0)
    gamma: float = setting(0.99, "discount for each step", ge=0, le=1)
    target_rate: float = setting(
        0.03, "the target network's Polyak averaging rate in each gradient step", gt=0, le=1
    )
    exploration_steps: Count = setting(
        100_000, "agent steps after the warm-up over which exploration is annealed"
    )
    max_grad_norm: float = setting(10.0, "each network's gradient is clipped to this norm", gt=0)
    scale_rewards: bool = setting(
        True, "divide rewards by the standard deviation of the discounted return"
    )


class DQNSettings(OffPolicySettings):
    table: ClassVar[str] = "dqn"

    final_epsilon: float = setting(0.1, "share of random actions after annealing", ge=0, le=1)


class ActorCriticSettings(OffPolicySettings):
    actor_learning_rate: float = setting(
        0.01, "step size for the actor's output layer, and for SAC's temperature", gt=0
    )


class SACSettings(ActorCriticSettings):
    table: ClassVar[str] = "sac"

    target_entropy: float = setting(
        0.7, "final target entropy, as a fraction of the uniform policy's", gt=0, lt=1
    )
    initial_temperature: float = setting(0.003, "the entropy's weight before it is tuned", gt=0)


class TD3Settings(ActorCriticSettings):
    table: ClassVar[str] = "td3"

    final_epsilon: float = setting(0.05, "share of random actions after annealing", ge=0, le=1)
    policy_delay: Count = setting(2, "critic updates for each actor update")
    gumbel_temperature: float = setting(1.0, "temperature of the actor's Gumbel-softmax", gt=0)
    logit_cost: float = setting(0.1, "weight of the logits' squares in the actor's loss", ge=0)
