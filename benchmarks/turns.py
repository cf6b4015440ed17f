"""Times trainers that live at once and take one update each in turn, so drift hits them alike."""

import contextlib
from collections.abc import Iterable

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer


def update_speeds(
    configs: Iterable[srl.Config], updates: int, warm_up: int = 1
) -> list[list[float]]:
    """Returns the agent steps a second of each config's updates.

    A trainer's own `steps_per_second` would count the others' turns too.
    """
    jobs = [resolve(config) for config in configs]
    with contextlib.ExitStack() as stack:
        trainers = [stack.enter_context(Trainer(job)) for job in jobs]
        rounds = [
            [measure.timed(trainer.update) for trainer in trainers]
            for _ in range(warm_up + updates)
        ]
    return [
        [job.dimensions.steps_per_update / seconds for seconds in durations]
        for job, durations in zip(jobs, zip(*rounds[warm_up:], strict=True), strict=True)
    ]
