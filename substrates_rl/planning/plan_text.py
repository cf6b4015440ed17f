"""Formats a `Plan` as text."""

from substrates_rl._util.terminal import as_size
from substrates_rl._util.wording import counted, shown
from substrates_rl.planning.plan import Plan

_ESTIMATES = {
    "program": "Python, torch, kernels and workers",
    "environments": "environments",
    "learning": "one gradient step's activations and gradients",
}


def describe(plan: Plan) -> str:
    config = plan.config
    rollout, network, seats = config.rollout, config.network, plan.agent_steps_per_env_step
    limits = [
        f"{counted(plan.updates, 'update')} for {config.steps:,} agent steps"
        if plan.updates
        else "",
        f"{config.seconds:g} seconds" if config.seconds else "",
    ]
    gradient_steps = (
        f"{counted(config.ppo.epochs, 'epoch')} × {counted(config.ppo.minibatches, 'minibatch')}"
    )
    replay = {}
    if not config.uses_ppo:
        table = config.replay
        gradient_steps = (
            f"an agent's {rollout.envs * rollout.steps:,} new steps / {table.learn_every}"
        )
        uses = table.batch_sequences * table.sequence_length / table.learn_every
        replay["Replay"] = (
            f"{table.capacity:,} agent steps, each learned from {uses:.3g} times on average, after "
            f"{table.warmup_steps:,} of random play"
        )
    facts = {
        "Job": f"{shown(config.algorithm)} on {shown(config.substrate)}: "
        f"{counted(plan.agents, 'agent')}, {counted(plan.workers, 'worker')}",
        "A step": f"an agent step is one action of one player; an environment step has {seats}",
        "Steps per update": f"{plan.agent_steps_per_update:,} agent steps = "
        f"{counted(rollout.envs, 'environment')} × {counted(rollout.steps, 'step')} × "
        f"{counted(seats, 'player')}",
        "Sequences per minibatch": f"{plan.sequences_per_minibatch:,} of {plan.sequence_length} "
        "steps, for each agent",
        "Gradient steps per update": f"{plan.gradient_steps_per_update:,} = {gradient_steps}",
        **replay,
        "Parameters": f"{plan.parameters * plan.networks:,} = "
        f"{counted(plan.networks, 'network')} of "
        f"{plan.parameters:,} ({network.encoder}, {network.core})",
        "Budget": " or ".join(filter(None, limits)),
    }
    buffers = [
        (b.name, f"{b.dtype} {list(b.shape)}", f"{b.bytes:,}", b.device) for b in plan.buffers
    ]
    total = f"{sum(buffer.bytes for buffer in plan.buffers):,}"
    rows = [("Buffer", "Shape", "Bytes", "Device"), *buffers, ("all buffers", "", total, "")]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{name:{max(map(len, facts))}}  {text}" for name, text in facts.items()]
    lines.append("")
    lines += [
        f"{name:{widths[0]}}  {shape:{widths[1]}}  {size:>{widths[2]}}  {device}".rstrip()
        for name, shape, size, device in rows
    ]
    lines += ["", "Other memory, estimated:"]
    lines += [f"{as_size(size):>10}  {_ESTIMATES[name]}" for name, size in plan.estimates.items()]
    lines += [
        f"Total on the {device}: about {as_size(size)}, of {as_size(plan.usable_bytes[device])} "
        "that can be used"
        for device, size in plan.total_bytes.items()
    ]
    return "\n".join(lines)
