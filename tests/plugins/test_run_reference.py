from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.plugins.run_reference import RunReference
from tests.helpers import python


@pytest.mark.parametrize(
    ("name", "path", "step", "zoo_agent"),
    [
        ("runs/x", "runs/x", None, None),
        ("run: runs/x@400k", "runs/x", "400k", None),
        ("runs/x/@BEST", "runs/x", "best", None),
        ("me@home/x", "me@home/x", None, None),
        (" Zoo: COINS", " Zoo: COINS", None, "coins"),
        ("run:zoo:coins", "zoo:coins", None, "coins"),
    ],
)
def test_a_name_is_split_and_its_text_gives_the_same_again(name, path, step, zoo_agent):
    reference = RunReference.parse(name)
    assert (reference.path, reference.step, reference.zoo_agent) == (Path(path), step, zoo_agent)
    assert RunReference.parse(str(reference)) == reference


@pytest.mark.parametrize("name", ["x@5", "zoo:coins"])
def test_a_folder_with_just_that_name_comes_first(name):
    Path(name).mkdir()
    assert RunReference.parse(name) == RunReference(name, Path(name))


def test_a_run_beside_a_file_keeps_its_prefix_and_its_step():
    Path("study/x").mkdir(parents=True)
    names = "run:x@5", "run:y", "zoo:coins"
    found = [str(RunReference.parse(name).beside(Path("study"))) for name in names]
    assert found == ["run:study/x@5", "run:y", "zoo:coins"]


def test_what_is_no_population_is_refused_at_once():
    with pytest.raises(srl.InputError, match="float is no population"):
        srl.evaluate(1.5)


def test_random_is_evaluated_without_torch():
    result = python(
        "import sys, substrates_rl as srl\n"
        "options = {'episodes': 1, 'workers': 1, 'out': 'scores'}\n"
        "srl.evaluate('random', 'coins:focal_minority', **options)\n"
        "assert 'torch' not in sys.modules"
    )
    assert result.returncode == 0, result.stderr
