import pytest

from substrates_rl.cli.platforms import OLDEST_TORCH
from tests.helpers import REPOSITORY
from tools.floors import floor_pins

PROJECT = """
[project]
dependencies = ["a>=1.2,<2", "b[extra] >= 3; os_name == 'posix'", "torch>=2.6"]
optional-dependencies = {x = ["c-d>=4"], y = ["c-d>=4"]}
"""


def test_each_requirement_is_pinned_to_its_floor_unless_a_constraint_names_it():
    expected = ["a==1.2", "b==3; os_name == 'posix'", "c-d==4"]
    assert floor_pins(PROJECT) == [*expected, "torch==2.6"]
    assert floor_pins(PROJECT, ["torch==2.13.0"]) == [*expected, "torch==2.13.0"]
    with pytest.raises(SystemExit, match="'a' has no floor"):
        floor_pins('project.dependencies = ["a"]')


def test_every_dependency_has_a_floor_and_doctor_knows_torchs():
    assert f"torch=={OLDEST_TORCH}" in floor_pins((REPOSITORY / "pyproject.toml").read_text())
