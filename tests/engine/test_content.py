import concurrent.futures
import io
import shutil
import tarfile

import pytest

import substrates_rl as srl
from substrates_rl._util import archives, files
from substrates_rl.engine import content
from substrates_rl.errors import InputError, RunError
from tests.helpers import python


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """A copy of the content, beside an empty cache."""
    copy = shutil.copytree(content.content_root(), tmp_path / "é tree")
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", str(tmp_path / "é cache"))
    return copy


@pytest.fixture
def archive(tree, tmp_path, monkeypatch):
    path = tmp_path / "dm_meltingpot-2.4.1.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        tar.add(tree, "dm-meltingpot-2.4.1")
    monkeypatch.setattr(content, "ARCHIVE_SHA256", files.sha256(path))
    return path


def test_first_use_fetches_from_pips_index(tree):
    assert content.tree_sha256(content.content_root()) == content.TREE_SHA256


def test_without_an_index_the_error_gives_the_offline_steps(tree, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(RunError, match="fetch content --from"):
        content.content_root()


def test_an_offline_machine_takes_the_archive_and_then_plays(archive, cli):
    assert cli("fetch", "content", "--from", archive)[0] == 0
    result = python("import substrates_rl as srl; srl.make('coins').reset()", PIP_NO_INDEX="1")
    assert result.returncode == 0, result.stderr


def test_many_can_fill_one_cache_at_once(archive):
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        [root] = set(threads.map(content.fetch_content, [archive] * 4))
    assert content.tree_sha256(root) == content.TREE_SHA256


def test_a_wrong_archive_is_refused(archive):
    archive.write_bytes(archive.read_bytes()[:-1])
    with pytest.raises(InputError, match="sha256"):
        content.fetch_content(archive)


def test_an_edited_tree_is_refused_by_the_cache_but_may_be_named(tree, monkeypatch):
    (tree / "meltingpot/lua/modules/colors.lua").write_text("return {}")
    with pytest.raises(InputError, match="SUBSTRATES_RL_CONTENT"):
        content.fetch_content(tree)
    monkeypatch.setenv("SUBSTRATES_RL_CONTENT", str(tree))
    assert content.content_root() == tree


def test_a_users_edit_to_a_loop_that_we_replace_takes_effect(tree, monkeypatch):
    file = tree / "meltingpot/lua/modules/base_simulation.lua"
    opening = "function BaseSimulation:update(grid)"
    file.write_text(file.read_text().replace(opening, f"{opening} self:endEpisode()"))
    monkeypatch.setenv("SUBSTRATES_RL_CONTENT", str(tree))
    env = srl.make("coins")
    env.reset()
    assert env.step([0, 0]).last()


@pytest.mark.parametrize(("name", "kind"), [("../out", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_unpacking_stays_inside_its_folder(tmp_path, name, kind):
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, ".."
        tar.addfile(member, io.BytesIO())
    with pytest.raises(InputError, match="unsafe to unpack"):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "inside")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar"]


def test_a_users_own_meltingpot_and_random_stream_are_left_alone(tmp_path):
    (tmp_path / "meltingpot").mkdir()
    (tmp_path / "meltingpot/__init__.py").write_text("MINE = True")
    code = (
        "import random, substrates_rl as srl; state = random.getstate()\n"
        "srl.make('coins', seed=0).reset()\n"
        "import meltingpot; assert meltingpot.MINE and random.getstate() == state\n"
        "srl.make('clean_up').reset()"
    )
    result = python(code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
