import http.server
import io
import logging
import os
import tarfile
import threading
import traceback
import types

import pyarrow
import pytest
from pyarrow import feather

import substrates_rl as srl
from substrates_rl.engine.content import fetch_content
from substrates_rl.evaluation.published import fetch_baselines, load_baselines
from substrates_rl.players import bot_files

MODEL = bytes(range(256)) * 400


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))


def archive(name="assets/saved_models/coins/puppet_1/saved_model.pb"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=0) as tar:
        member = tarfile.TarInfo(name)
        member.size = len(MODEL)
        tar.addfile(member, io.BytesIO(MODEL))
    return data.getvalue()


def results():
    columns = {
        "scenario": ["coins_0"] * 2,
        "substrate": ["coins"] * 2,
        "mapla": ["random", "acb"],
        "training_run": [0, 0],
        "focal_per_capita_return": [-10.0, 30.0],
    }
    feather.write_feather(pyarrow.table(columns), data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def serve(monkeypatch):
    """Serves `data` on loopback as both official files. `replies` says how each request goes."""
    servers = []

    def start(data, replies):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                reply = replies.pop(0)
                if isinstance(reply, int):
                    return self.send_error(reply)
                if reply == "moved":
                    self.send_response(302)
                    self.send_header("Location", "/hush/file?signature=hush")
                    return self.end_headers()
                self.send_response(200)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                return self.wfile.write(data[: 1000 if reply == "cut" else None])

            def log_message(self, *arguments):
                pass

        servers.append(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{servers[-1].server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(bot_files, "BOTS_URL", f"{address}/assets.tar.gz")
        monkeypatch.setattr(
            "substrates_rl.evaluation.published.BASELINES_URL", f"{address}/results-9.feather"
        )
        return address.removeprefix("http://")

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def fetched_model():
    return (bot_files.bots_folder() / "coins/puppet_1/saved_model.pb").read_bytes()


def test_a_download_that_fails_or_breaks_off_is_tried_again(serve, cli):
    serve(archive(), replies := [503, "cut", "cut", "whole"])
    assert (cli("fetch", "bots")[0], replies) == (0, [])
    assert fetched_model() == MODEL


@pytest.mark.parametrize("replies", [[404] * 4, [503] * 4])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(serve, cli, replies):
    serve(b"", list(replies))
    status, _, error = cli("fetch", "bots")
    assert (status, str(replies[0]) in error, "--from" in error) == (1, True, True)
    assert bot_files.bots_folder() is None


def test_bots_come_from_an_archive_or_a_folder(tmp_path, cli):
    (tmp_path / "a.tar.gz").write_bytes(archive())
    (tmp_path / "tree/meltingpot/assets/saved_models/x/y").mkdir(parents=True)
    (tmp_path / "tree/meltingpot/assets/saved_models/x/y/saved_model.pb").write_bytes(b"y")
    assert [cli("fetch", "bots", "--from", source)[0] for source in ("a.tar.gz", "tree")] == [0, 0]
    assert fetched_model() == MODEL
    assert (bot_files.bots_folder() / "x/y/saved_model.pb").read_bytes() == b"y"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (archive("../../x/y/saved_model.pb"), "outside"),
        (archive()[:5000], "not a whole"),
        (archive("a"), "no bots"),
    ],
    ids=["escaping", "cut", "empty"],
)
def test_a_bad_archive_is_refused(tmp_path, cli, data, message):
    (tmp_path / "a.tar.gz").write_bytes(data)
    status, _, error = cli("fetch", "bots", "--from", "a.tar.gz")
    assert (status, message in error, bot_files.bots_folder()) == (2, True, None)


def test_baselines_are_fetched_and_a_bad_file_does_not_replace_them(serve, cli, tmp_path):
    serve(results(), ["whole"])
    (tmp_path / "bad.feather").write_text("<html>")
    assert cli("fetch", "baselines")[0] == 0
    assert cli("fetch", "baselines", "--from", "bad.feather")[0] == 2
    baselines = load_baselines()
    assert baselines.path.name == "results-9.feather"
    assert baselines.normalise("coins_0", 0) == pytest.approx(0.25)


def whole_chain(error):
    """Includes the contexts that `from None` hides from a traceback, but not from a crash log."""
    texts = traceback.format_exception_only(error)
    return "".join(texts) + (whole_chain(error.__context__) if error.__context__ else "")


@pytest.mark.parametrize(
    "address",
    [
        "http://me:hush@{}/a.tar.gz",
        "HTTP://hush@{}/a.tar.gz",
        "http://me:a@hush%2F hush@{}/a.tar.gz",
        "http://{}/hush/hush.tar.gz?token=hush#hush",
        "http://{}/a?mail=me@hush",
        "http://127.0.0.1:hush/hush@{}/a.tar.gz",
        "ftp://me:hush@{}/a.tar.gz",
        "me:hush@{}/a.tar.gz",
    ],
)
def test_no_secret_of_an_address_is_shown(serve, cli, caplog, monkeypatch, address):
    address = address.format(serve(b"", ["moved", 403] * 30))
    caplog.set_level(logging.DEBUG)
    shown = []
    for kind in ("bots", "baselines", "content"):
        status, *texts = cli("fetch", kind, "--from", address)
        assert status
        shown += texts
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", address)
    for fetch in (fetch_content, lambda: fetch_baselines(address)):
        with pytest.raises((srl.InputError, srl.RunError)) as raised:
            fetch()
        shown.append(whole_chain(raised.value))
    assert "hush" not in "".join([*shown, caplog.text])


def test_a_mirror_is_named_by_its_host_and_its_token_names_no_file(serve, cli):
    host = serve(results(), [*[403] * 4, "moved", "whole"])
    arguments = "fetch", "baselines", "--from", f"http://me:hush@{host}/hush.feather"
    assert f"http://{host}/... (HTTP status 403)" in cli(*arguments)[2]
    status, *texts = cli(*arguments)
    assert (status, "hush" in "".join([*texts, load_baselines().path.name])) == (0, False)


def test_the_doctor_does_not_quote_an_address_that_is_set_as_a_folder(cli, monkeypatch):
    for name in ("CONTENT", "BOTS", "BASELINES"):
        monkeypatch.setenv(f"SUBSTRATES_RL_{name}", "http://me:hush@127.0.0.1/hush")
    status, findings, error = cli("doctor")
    assert (status, "hush" in findings + error) == (1, False)
    assert "SUBSTRATES_RL_BOTS names http://127.0.0.1/..." in findings
