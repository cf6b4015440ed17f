"""Finds a substrate's teacher."""

from substrates_rl.engine.catalogue import melting_pot_names
from substrates_rl.errors import InputError
from substrates_rl.teachers.board import matches
from substrates_rl.teachers.scripts.allelopathy import Planter
from substrates_rl.teachers.scripts.chemistry import Chemist
from substrates_rl.teachers.scripts.commons import Forager
from substrates_rl.teachers.scripts.daycare import Family
from substrates_rl.teachers.scripts.factory import FactoryWorker
from substrates_rl.teachers.scripts.gifts import Giver
from substrates_rl.teachers.scripts.hidden_agenda import Shipmate
from substrates_rl.teachers.scripts.kitchen import Cook
from substrates_rl.teachers.scripts.market import Farmer
from substrates_rl.teachers.scripts.matrix import MatrixPlayer
from substrates_rl.teachers.scripts.predator import Predator
from substrates_rl.teachers.teacher import Teacher

TEACHERS: tuple[type[Teacher], ...] = (
    Chemist,
    Cook,
    Forager,
    FactoryWorker,
    Family,
    Farmer,
    Giver,
    MatrixPlayer,
    Planter,
    Predator,
    Shipmate,
)


def teacher_of(substrate: str) -> type[Teacher]:
    """Raises InputError if the substrate has none."""
    for teacher in TEACHERS:
        if substrate in melting_pot_names() and matches({substrate}, teacher.suits):
            return teacher
    known = ", ".join(sorted(pattern for teacher in TEACHERS for pattern in teacher.suits))
    raise InputError(f"{substrate} has no teacher; leave [teaching] out. These have one: {known}.")
