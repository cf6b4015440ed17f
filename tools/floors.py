"""Prints a pip constraints file that pins each dependency in pyproject.toml to its floor.

Packages that a constraints file given as an argument names keep that file's pin instead.
"""

import re
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def floor_pins(pyproject: str, exceptions: Sequence[str] = ()) -> list[str]:
    """Returns `name==floor` for each requirement, those of the extras included."""
    project = tomllib.loads(pyproject)["project"]
    groups = [project["dependencies"], *project.get("optional-dependencies", {}).values()]
    kept = {_name(pin): pin for pin in exceptions}
    pins = set()
    for requirement in (requirement for group in groups for requirement in group):
        versions, separator, marker = requirement.partition(";")
        if not (floor := re.search(r">=\s*([^,\s]+)", versions)):
            raise SystemExit(
                f"{requirement!r} has no floor; give it one with >= in pyproject.toml."
            )
        name = _name(requirement)
        pins.add(kept.get(name, f"{name}=={floor[1]}{separator}{marker}"))
    return sorted(pins)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


if __name__ == "__main__":
    lines = [line for file in sys.argv[1:] for line in Path(file).read_text().splitlines()]
    print(*floor_pins(PYPROJECT.read_text(), lines), sep="\n")
