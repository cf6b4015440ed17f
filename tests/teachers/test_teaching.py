import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.config.schedule import Progress
from substrates_rl.config.teaching import TeachingSettings
from substrates_rl.planning.resolve import resolve
from substrates_rl.teachers.scripts.kitchen import Cook
from substrates_rl.training.trainer import Trainer
from tests.helpers import KITCHEN, TINY_FLAGS, tiny_config

FORCED = "collaborative_cooking__forced"


def taught(**teaching):
    return tiny_config(FORCED, network={"encoder": "cells"}, teaching=teaching, steps=10_000)


def test_the_weight_holds_and_then_fades():
    settings = TeachingSettings(cost=2, final_cost=1, until=0.8)
    assert [
        settings.schedule.at(Progress(share=x)) for x in (0, 0.4, 0.6, 0.8, 1)
    ] == pytest.approx([2, 2, 1.5, 1, 1])


def test_learners_come_to_act_as_advised(monkeypatch):
    monkeypatch.setattr(Cook, "advise", lambda self, view: ("turn_left", "turn_right"))
    with Trainer(resolve(taught(cost=3))) as trainer:
        for _ in range(40):
            trainer.update()
        assert (trainer.buffer["advice"] == [0, 0, 0, 0, 0, 1.5, 1.5, 0]).all()
        assert np.isin(trainer.buffer["action"], [5, 6]).mean() > 0.9


def test_a_partner_plays_the_advice_and_does_not_learn_and_one_seat_always_learns(monkeypatch):
    last_actions = []

    def advise(self, view):
        last_actions.append((self.seat.is_partner, view.step, view.numbers["ACTION"]))
        return ("interact",)

    monkeypatch.setattr(Cook, "advise", advise)
    with Trainer(resolve(taught(partners=1))) as trainer:
        trainer.update()
        assert (trainer.buffer["playing"].sum(0) == 1).all() and not trainer.buffer["advice"].any()
    assert {(seen[0], seen[2]) for seen in last_actions if seen[1]} == {(True, "interact")}


def test_a_taught_run_says_what_its_teacher_read(cli):
    flags = "--encoder", "cells", "--teaching-cost", 1, "--steps", 32
    assert cli("train", FORCED, *TINY_FLAGS, *flags, "--out", "run")[0] == 0
    assert srl.load_population("run").privileged_in_training == ("ORIENTATION", "POSITION")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"substrate": KITCHEN}, "has no teacher; leave .teaching. out. These have one: "),
        ({"substrate": FORCED, "map": "#C##\nOPPD\n#T##"}, "only its substrate's own map"),
        ({"substrate": FORCED}, "add --encoder attention"),
        ({"substrate": FORCED, "algorithm": "dqn"}, "belongs to ppo"),
    ],
)
def test_teaching_that_cannot_apply_is_refused(changes, message):
    with pytest.raises(srl.InputError, match=message):
        resolve(tiny_config(teaching={"cost": 1}, **changes))
