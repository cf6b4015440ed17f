"""A program written against a release keeps working: its names, parameters and flags remain."""

import json
from pathlib import Path

import pytest

import substrates_rl as srl
from tests.releases import make_release_files

RELEASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")
}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(old, new):
    """The ways in which a call that fitted the `old` parameters may fail with the `new` ones."""
    by_name, found = {name: (kind, default) for name, kind, default in new}, []
    for position, (name, kind, default) in enumerate(old):
        if name not in by_name:
            found.append(f"{name} is gone")
        elif kind in POSITIONAL and new[position][:2] != [name, kind]:
            found.append(f"{name} has moved")
        # A table of settings may gain fields, which show in its text.
        elif default and not (by_name[name][1] or "").startswith(default.removesuffix(")")):
            found.append(f"{name} has another default")
    known = {name for name, _, _ in old}
    required = [name for name, kind, default in new if not default and not kind.startswith("VAR")]
    return found + [f"{name} is required" for name in required if name not in known]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, c=2: None, []),
        (lambda a: None, ["b is gone"]),
        (lambda a, *, b=1: None, ["b has moved"]),
        (lambda a, b=2: None, ["b has another default"]),
        (lambda a, b=1, *, c: None, ["c is required"]),
    ],
)
def test_the_comparison_finds_each_kind_of_break(new, expected):
    assert breaks(*map(make_release_files.parameters, (lambda a, b=1: None, new))) == expected


@pytest.mark.parametrize("release", RELEASES)
def test_names_and_parameters_remain(release):
    old, new = RELEASES[release]["names"], make_release_files.public_names()
    assert set(old) - set(new) == set()
    old = old | {"substrates_rl:Evaluation": None}  # Only `evaluate` builds one.
    assert {name: why for name in old if old[name] and (why := breaks(old[name], new[name]))} == {}


@pytest.mark.parametrize("release", RELEASES)
def test_flags_and_config_keys_remain(release):
    new = make_release_files.flags()
    for command, flags in RELEASES[release]["flags"].items():
        assert flags.items() - new[command].items() == set(), command
    assert set(RELEASES[release]["config"]) <= set(srl.Config.key_paths())
