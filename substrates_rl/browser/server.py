"""Serves the page, and runs a `HumanGame` at the pace that the person sets."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections.abc import Callable
from importlib import resources
from typing import Annotated, Any

import pydantic
from aiohttp import WSMsgType, web

from substrates_rl.browser.human_game import HumanGame
from substrates_rl.errors import InputError

HOST = "127.0.0.1"
MOST_PACE = 60
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'none'; img-src data:; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'",
}


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another "
            "--port, or 0 for any free one."
        ) from None


class _Message(pydantic.BaseModel, extra="forbid", strict=True):
    press: pydantic.NonNegativeInt | None = None  # An action whose key went down.
    release: pydantic.NonNegativeInt | None = None
    pace: Annotated[float, pydantic.Field(ge=0, le=MOST_PACE)] | None = None
    paused: bool | None = None
    next_episode: bool = False


class Server:
    def __init__(self, game: HumanGame, pace: float) -> None:
        """`pace` is in steps a second. At 0, each key makes one step."""
        self._game, self._pace = game, pace
        self._token = secrets.token_urlsafe(16)
        self._pages: set[web.WebSocketResponse] = set()
        self._messages: asyncio.Queue[_Message | None] = asyncio.Queue()  # None ends the game.
        self._paused = True
        self._held: list[int] = []
        self._pressed: int | None = None  # Since the last step, so that a short press counts.

    async def serve(self, listener: socket.socket, on_ready: Callable[[str], object]) -> None:
        """Runs until `stop`."""
        app = web.Application(middlewares=[self._guard])
        app.add_routes([web.get("/", self._page), web.get("/socket", self._socket)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://{HOST}:{runner.addresses[0][1]}/?token={self._token}")
            await self._play()
        finally:
            for page in list(self._pages):
                await page.close()
            await runner.cleanup()

    def stop(self) -> None:
        self._messages.put_nowait(None)

    async def _play(self) -> None:
        """The only task that touches the game, so that its errors end the command."""
        clock, due = asyncio.get_running_loop().time, 0.0
        while True:
            is_timed = bool(self._pace) and not self._paused and self._game.running
            try:
                async with asyncio.timeout_at(due if is_timed else None):
                    message = await self._messages.get()
            except TimeoutError:
                due = max(due + 1 / self._pace, clock())
                held = self._held[-1] if self._held else self._game.noop
                self._game.step(held if self._pressed is None else self._pressed)
                self._pressed = None
            else:
                if message is None:
                    return
                self._apply(message)
            state = {**self._game.scene(), "pace": self._pace, "paused": self._paused}
            for page in list(self._pages):
                with contextlib.suppress(ConnectionError):
                    await page.send_json(state)

    def _apply(self, message: _Message) -> None:
        game = self._game
        self._pace = self._pace if message.pace is None else message.pace
        self._held = [
            action for action in self._held if action not in (message.release, message.press)
        ]
        if message.next_episode:
            game.next_episode()
        if message.paused is not None or message.next_episode:
            self._paused, self._held, self._pressed = message.paused is not False, [], None
        if message.press is None or message.press >= len(game.actions) or not game.running:
            return
        if self._pace:
            self._paused, self._pressed = False, message.press
            self._held.append(message.press)
        else:
            game.step(message.press)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        """The port is not checked, since a tunnel may bring the server to another one."""
        if request.host.partition(":")[0] not in (HOST, "localhost"):
            raise web.HTTPForbidden(text=f"Open this page as {HOST} or localhost.")
        if request.headers.get("Origin") not in (None, f"http://{request.host}"):
            raise web.HTTPForbidden(text="Other sites may not use this server.")
        if not secrets.compare_digest(
            request.query.get("token", "").encode(), self._token.encode()
        ):
            raise web.HTTPForbidden(text="Open the whole address that was printed, with its token.")
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        return web.Response(text=page, content_type="text/html", headers=_HEADERS)

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        page = web.WebSocketResponse(max_msg_size=1024, heartbeat=20, timeout=0.5)
        await page.prepare(request)
        await page.send_json({"layout": self._game.layout()})
        self._pages.add(page)
        self._messages.put_nowait(_Message())  # So that the page gets the scene.
        try:
            async for frame in page:
                with contextlib.suppress(pydantic.ValidationError):
                    if frame.type is WSMsgType.TEXT:
                        self._messages.put_nowait(_Message.model_validate_json(frame.data))
        finally:
            self._pages.discard(page)
            self._messages.put_nowait(_Message(paused=True))
        return page
