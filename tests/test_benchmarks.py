import contextlib
import types

from benchmarks import measure, turns
from tests.helpers import tiny_config


def test_a_trainer_is_not_charged_for_the_turns_of_others(monkeypatch):
    now = [0.0]

    def trainer(job):
        def update():
            now[0] += job.dimensions.steps_per_update / (100 * job.config.seed)

        return contextlib.nullcontext(types.SimpleNamespace(update=update))

    monkeypatch.setattr(turns, "Trainer", trainer)
    monkeypatch.setattr(measure, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    speeds = turns.update_speeds([tiny_config(seed=1), tiny_config(seed=4)], updates=2)
    assert [list(map(round, own)) for own in speeds] == [[100, 100], [400, 400]]
