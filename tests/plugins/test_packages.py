"""A user's file that is part of a package."""

import shutil
import sys
from pathlib import Path

import pytest

from substrates_rl import plugins
from substrates_rl.plugins.neighbours import neighbourhood


@pytest.fixture(autouse=True)
def search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return Path(next(iter(files))).resolve()


def value(path, again=False):
    return plugins.import_reference(f"{path}:X", again=again).X


@pytest.mark.parametrize(
    "files",
    [
        {"lab/a.py": "from lab.b import X", "lab/b.py": "X = [1]", "lab/__init__.py": ""},
        {"lab/a.py": "import lab.b\nX = lab.b.X", "lab/b.py": "X = [1]"},
        {"lab/a.py": "from lab import X", "lab/__init__.py": "X = [1]"},
        {"lab/a.py": "from . import X", "lab/__init__.py": "X = [1]"},
        {"lab/lab.py": "from lab import b\nX = b.X", "lab/b.py": "X = [1]"},
        {"lab/deep/a.py": "from lab.tools.b import X", "lab/tools/b.py": "X = [1]"},
        {
            "lab/deep/a.py": "from ..b import X",
            "lab/b.py": "from lab.c import X",
            "lab/c.py": "X = [1]",
        },
        {"my.lab/deep/a.py": "from ..b import X", "my.lab/b.py": "X = [1]"},
        {"lab/a.py": "from tools.b import X", "lab/tools/b.py": "X = [1]"},
    ],
)
def test_its_packages_modules_are_its_neighbours_and_a_copy_uses_its_own(files, monkeypatch):
    monkeypatch.delitem(sys.modules, "tools", raising=False)  # Other tests import the repository's.
    path = write(files)
    around = neighbourhood(path)
    assert {path, *around.files} == {Path(name).resolve() for name in files}
    assert value(path) == [1] and value(path) is value(path) is not value(path, again=True)
    assert set(around.files) <= set(plugins.loaded_files())
    for file in (path, *around.files):
        copy = "copy" / file.relative_to(around.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
        file.write_text(file.read_text().replace("[1]", "[2]"))
    assert (value(path), value("copy" / path.relative_to(around.root))) == ([2], [1])


def test_a_module_is_the_same_by_any_of_its_names():
    text = "import b, lab.b\nfrom . import b as c\nX = b is c is lab.b"
    assert value(write({"lab/a.py": text, "lab/b.py": ""}))


def test_a_folder_that_shares_a_librarys_name_does_not_hide_it():
    path = write({"json/a.py": "import json\nX = json.dumps(1)", "json/__init__.py": "1 / 0"})
    assert (value(path), neighbourhood(path).files) == ("1", [])


def test_a_copy_is_not_replaced_by_the_installed_original():
    files = {"lab/a.py": "from lab.b import X", "lab/__init__.py": ""}
    for folder, number in (("installed", 1), ("copy", 2)):
        path = write(
            {f"{folder}/{n}": x for n, x in (files | {"lab/b.py": f"X = {number}"}).items()}
        )
    sys.path.insert(0, str(Path("installed").resolve()))
    assert value(path) == 2
