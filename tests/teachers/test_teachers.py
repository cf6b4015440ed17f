import numpy as np
import pytest

from benchmarks.studies.teachers import SUBSTRATES, play
from substrates_rl.teachers.choice import TEACHERS, teacher_of
from substrates_rl.teachers.scripts.matrix_choice import BestResponse

# Steps, and the least return that the teacher must earn in them.
FLOORS = {
    "allelopathic_harvest__open": (200, 4),
    "chemistry__two_metabolic_cycles": (200, 8),
    "collaborative_cooking__crowded": (300, 40),
    "commons_harvest__partnership": (400, 25),
    "daycare": (500, 3),
    "factory_commons__either_or": (200, 2),
    "fruit_market__concentric_rivers": (150, 25),
    "gift_refinements": (300, 30),
    "hidden_agenda": (230, 0.5),
    "predator_prey__open": (300, 1),
    "pure_coordination_in_the_matrix__arena": (200, 0.5),
}
SCISSORS = np.array([[0, -10, 10], [10, 0, -10], [-10, 10, 0]])


def test_every_teacher_is_played():
    assert {teacher_of(name) for name in SUBSTRATES} == set(TEACHERS)


@pytest.mark.parametrize("substrate", SUBSTRATES)
def test_a_teacher_reaches_a_floor_that_random_play_is_far_below(substrate):
    steps, floor = FLOORS[substrate]
    episodes = 4 if substrate == "hidden_agenda" else 1
    taught, random = (play(substrate, episodes, weight, steps) for weight in (1, 0))
    assert taught >= floor > 3 * max(random, 0)


def choices(payoffs, partner, meetings=8):
    """`partner` maps one's choices so far to its next."""
    mind, made = BestResponse(payoffs, payoffs, is_duel=True), []
    inventories = (1 + 5 * np.eye(len(payoffs))) / (5 + len(payoffs))
    for _ in range(meetings):
        other = partner(made)
        made.append(mind.choice)
        mind.meet(inventories[made[-1]], inventories[other])
    return made


@pytest.mark.parametrize("theirs", range(3))
def test_a_steady_partner_is_answered_within_three_meetings(theirs):
    assert set(choices(SCISSORS, lambda _: theirs)[3:]) == {(theirs + 1) % 3}
    assert set(choices(np.eye(3), lambda _: theirs)[3:]) == {theirs}


def test_a_partner_who_answers_the_last_choice_is_beaten():
    made = choices(SCISSORS, lambda made: (made[-1] + 1) % 3 if made else 0)
    assert set(np.diff(made[3:]) % 3) == {2}
