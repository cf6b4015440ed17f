import asyncio
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import KITCHEN, REPOSITORY

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextlib.contextmanager
def serving(*flags):
    command = [
        sys.executable,
        "-m",
        "substrates_rl",
        "play",
        "random",
        "--substrate",
        KITCHEN,
        *flags,
    ]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process, process.stdout.readline().split()[1]
        finally:
            process.kill()


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, errors = (
            playwright.chromium.launch(executable_path=browser, args=QUIET).new_page(),
            [],
        )
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def test_a_person_plays_pauses_reloads_and_is_recorded(page):
    flags = "--pace", "0", "--seat", "1", "--out", "out", "--substrate-options", "episode_length=60"
    with serving(*flags) as (process, address):
        page.goto(address)
        step, status = page.locator("#step"), page.get_by_role("status")
        expect(page.locator("#keys")).to_contain_text("Spaceinteract")
        expect(step).to_have_text("0")
        view = page.locator("#view").get_attribute("src")
        for key in ("w", "ArrowLeft", "Space", "x"):
            page.keyboard.press(key)
        expect(step).to_have_text("3")
        assert page.locator("#view").get_attribute("src") != view
        page.reload()
        expect(step).to_have_text("3")

        page.get_by_label("One step for each key").uncheck()
        expect(status).to_contain_text("Paused")
        page.locator("#pace").fill("10")
        page.keyboard.down("d")
        page.wait_for_function("() => state.step >= 6")
        page.keyboard.up("d")
        page.keyboard.press("p")
        expect(status).to_contain_text("Paused")
        paused_at = step.inner_text()
        page.wait_for_timeout(400)
        assert step.inner_text() == paused_at
        page.locator("#pace").fill("30")
        page.get_by_role("button", name="Resume").click()
        expect(status).to_have_text("The episode is over.", timeout=60_000)
        page.get_by_role("button", name="Next episode").click()
        expect(page.locator("#episode")).to_have_text("2")
        page.get_by_label("One step for each key").check()
        page.keyboard.press("s")
        expect(step).to_have_text("1")

        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "Your returns: 0, 0" in process.stdout.read()) == (0, True)
        expect(status).to_contain_text("connection is closed")
    table = pd.read_parquet("out").query("policy == 'person' and action.notna()")
    first, second = (rows.action.tolist() for _, rows in table.groupby("episode"))
    assert (first[:6], first[-1], len(first), second, set(table.seat)) == (
        [1, 5, 7, 4, 4, 4],
        0,
        60,
        [2],
        {1},
    )


def test_only_the_printed_address_from_its_own_page_is_served():
    async def probe(address):
        home, query = f"http://{urlsplit(address).netloc}", urlsplit(address).query
        async with aiohttp.ClientSession() as session:

            async def status(url, **headers):
                async with session.get(url, headers=headers) as response:
                    return response.status

            assert await status(address) == await status(address, Host="localhost:9") == 200
            for url in (home, f"{home}/?token=é", f"{home}/socket", address[:-1]):
                assert await status(url) == 403
            assert await status(address, Host="example.invalid") == 403
            with pytest.raises(aiohttp.WSServerHandshakeError):
                await session.ws_connect(f"{home}/socket?{query}", origin="http://127.0.0.1:1")
            async with session.ws_connect(f"{home}/socket?{query}", origin=home) as page:
                for junk in (
                    "{",
                    '{"press": 99}',
                    '{"press": -1}',
                    '{"pace": 1e9}',
                    "[]",
                    '{"press": 1}',
                ):
                    await page.send_str(junk)
                while (state := await page.receive_json()).get("step", 0) == 0:
                    pass
                assert (state["step"], state["pace"]) == (1, 0)

    with serving("--pace", "0") as (process, address):
        asyncio.run(probe(address))
        listening = [
            connection
            for connection in psutil.Process(process.pid).net_connections()
            if connection.status == "LISTEN"
        ]
        assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"]
        process.terminate()
        assert process.wait(30) == 0


def test_a_taken_port_is_refused_and_leaves_no_recording(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--substrate", KITCHEN, "--port", taken.getsockname()[1], "--out", "out"
        status, _, error = cli("play", "random", *flags)
    assert (status, "another --port" in error, Path("out").exists()) == (2, True, False)


def test_a_hang_up_keeps_the_episode_so_far():
    async def press_once(address):
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(address.replace("/?", "/socket?")) as page,
        ):
            await page.send_json({"press": 1})
            while not (await page.receive_json()).get("step"):
                pass

    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    with serving("--pace", "0", "--out", "out") as (process, address):
        signal.signal(signal.SIGHUP, previous)
        asyncio.run(press_once(address))
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 0
    assert pd.read_parquet("out").query("policy == 'person'").action.dropna().tolist() == [1]
