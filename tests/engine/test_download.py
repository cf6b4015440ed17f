"""Fetching the content with the user's pip settings, from folders and servers of our own."""

import base64
import contextlib
import http.server
import json
import os
import shutil
import socket
import ssl
import subprocess
import tarfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from substrates_rl._util import files
from substrates_rl.engine import content

NAME = "dm_meltingpot-2.4.1.tar.gz"


@pytest.fixture(autouse=True)
def wheelhouse(tmp_path, monkeypatch):
    """A small archive whose build would leave a file, an empty cache, and no pip settings."""
    tree = tmp_path / "source"
    (tree / "meltingpot/lua/modules").mkdir(parents=True)
    (tree / "meltingpot/lua/modules/api_factory.lua").touch()
    (tree / "setup.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    (folder := tmp_path / "wheelhouse").mkdir()
    with tarfile.open(folder / NAME, "w:gz") as tar:
        tar.add(tree, "dm_meltingpot-2.4.1")
    monkeypatch.setattr(content, "ARCHIVE_SHA256", files.sha256(folder / NAME))
    monkeypatch.setattr(content, "TREE_SHA256", content.tree_sha256(tree))
    for name in list(os.environ):
        if name.startswith("PIP_") or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", str(tmp_path / "cache"))
    yield folder
    assert not (tmp_path / "executed").exists()


@pytest.fixture
def fetch(cli, monkeypatch):
    """Runs `fetch content` with these pip options, and returns its error, or None."""

    def run(**options):
        for name, value in options.items():
            monkeypatch.setenv(f"PIP_{name.upper()}", str(value))
        status, _, error = cli("fetch", "content")
        assert (status == 0) == (content.content_at_hand() is not None)
        return error if status else None

    return run


@contextlib.contextmanager
def index(as_json=False, login=None, certificate=None):
    """Yields an index's host and port. It also answers as a proxy, and redirects to its file."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path, link = urlsplit(self.path).path, f"/moved/{NAME}"
            if login and self.headers["Authorization"] != f"Basic {b64(login)}":
                self.reply(401)
            elif path == "/simple/dm-meltingpot/" and as_json:
                page = json.dumps({"files": [{"filename": NAME, "url": link, "hashes": {}}]})
                self.reply(200, page.encode(), "application/vnd.pypi.simple.v1+json")
            elif path == "/simple/dm-meltingpot/":
                self.reply(200, f'<a href="{link}">{NAME}</a>'.encode())
            elif path == link:
                self.reply(302)
            else:
                self.reply(200, Path("wheelhouse", NAME).read_bytes(), "application/gzip")

        def reply(self, status, body=b"", kind="text/html"):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Location", f"/files/{NAME}")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, "key.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:  # Ours, and not listening.
        unused.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*unused.getsockname())


def test_a_wheelhouse_serves_even_when_pip_is_told_to_take_only_wheels(fetch, wheelhouse):
    assert fetch(no_index=1, find_links=f"missing {wheelhouse}", only_binary=":all:") is None


@pytest.mark.parametrize("as_json", [False, True])
def test_an_index_with_a_password_and_a_wrong_one(fetch, as_json):
    with index(as_json, login="me:secret") as host:
        error = fetch(index_url=f"http://me:mistaken@{host}/simple")
        assert ("401" in error, "mistaken" in error) == (True, False)
        assert fetch(index_url=f"http://me:secret@{host}/simple") is None


def test_an_extra_index_in_a_folder(fetch, wheelhouse, tmp_path, closed_port):
    (page := tmp_path / "simple/dm-meltingpot").mkdir(parents=True)
    (page / "index.html").write_text(f'<a href="../../wheelhouse/{NAME}">{NAME}</a>')
    extra = f"{(tmp_path / 'missing').as_uri()}\n{page.parent.as_uri()}"
    assert fetch(index_url=f"http://{closed_port}/simple", extra_index_url=extra) is None


def test_an_index_that_is_down_gets_the_offline_steps(fetch, closed_port, wheelhouse):
    error = fetch(index_url=f"http://{closed_port}/simple")
    assert all(part in error for part in ("refused", "fetch content --from"))
    assert fetch(find_links=wheelhouse) is None


def test_a_proxy(fetch, closed_port):
    with index() as proxy:
        assert fetch(index_url=f"http://{closed_port}/simple", proxy=proxy) is None


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("option", [{"cert": "cert.pem"}, {"trusted_host": "127.0.0.1"}])
def test_a_certificate_of_the_sites_own(fetch, option):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), check=True, capture_output=True)
    with index(certificate="cert.pem") as host:
        assert "CERTIFICATE_VERIFY_FAILED" in fetch(index_url=f"https://{host}/simple")
        assert fetch(**option) is None


def test_another_file_of_that_name_is_refused(fetch, wheelhouse):
    (wheelhouse / NAME).write_bytes(b"other")
    assert "HashMismatch" in fetch(no_index=1, find_links=wheelhouse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no index that pip may use"),
        ({"find_links": "."}, f"add {NAME} to your wheelhouse"),
        ({"find_links": ".", "cert": "missing.pem"}, "No such file"),
        ({"config_file": "source/setup.py"}, "`pip config list` fails"),
    ],
)
def test_settings_that_cannot_work_are_named(fetch, options, message):
    assert message in fetch(no_index="true", **options)


def test_a_file_of_settings_counts_and_a_variable_overrides_it(fetch, wheelhouse):
    Path("pip.conf").write_text(f"[global]\nno-index = yes\nfind-links = {wheelhouse}")
    assert "no index" in fetch(config_file="pip.conf", find_links="source")
    assert fetch(find_links="") is None
