"""`play`: puts a person in a seat, beside any agents or bots."""

import asyncio
import contextlib
import importlib.util
import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from substrates_rl._util.signals import handling_interrupts
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.browser.human_game import HumanGame
from substrates_rl.config.game import game_settings
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.settings import Settings, Whole, setting
from substrates_rl.errors import InputError
from substrates_rl.evaluation.recording import Recording
from substrates_rl.evaluation.scenario_setup import set_up_scenario
from substrates_rl.players import selection
from substrates_rl.players.populations import PopulationLike
from substrates_rl.plugins.trust import Trust


class _Options(Settings):
    port: Whole = setting(0, "the port to listen on", ge=0, le=65_535)
    pace: float = setting(6.0, "steps a second", ge=0, le=60)
    seed: Whole = setting(0, "fixes the episodes", ge=0)


def _announce(address: str) -> None:
    print(f"Open {address}\nCtrl-C ends the game.", flush=True)


def play(
    population: PopulationLike,
    scenario: selection.Choice = "self_play",
    *,
    substrate: str | None = None,
    seat: int | None = None,
    port: int = 0,
    pace: float = 6.0,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    bots: str | os.PathLike[str] | None = None,
    trust: Trust = (),
    substrate_options: Mapping[str, Any] | None = None,
    players: int | None = None,
    map: str | os.PathLike[str] | None = None,
    on_ready: Callable[[str], object] = _announce,
) -> list[float]:
    """Serves a page on 127.0.0.1 where a person plays one focal seat, until Ctrl-C.

    SIGTERM and SIGHUP end the game in the same way, with the episode so far recorded.

    Args:
        population: Who plays the other focal seats, as for `evaluate`.
        scenario: A scenario's name, a TOML file or a `CustomScenario`.
        substrate: The substrate, if the scenario names none. The default is the population's.
        seat: The person's focal seat. The default is the first.
        port: The port to listen on. 0 takes a free one.
        pace: The steps in a second at first. With 0, each key makes one step.
        out: A new folder for a recording, in the format of `record`.
        seed: Fixes the episodes.
        bots: The official bots' folder, if not the fetched one.
        trust: The user's files that a stored run may import.
        substrate_options: Changes the game's parameters, as in a config.
        players: Changes the number of seats.
        map: Replaces the map, as in a config.
        on_ready: Is called with the page's address, which holds a token. The default prints it.

    Returns:
        The person's return in each episode, including one that was left unfinished.

    Raises:
        InputError: If an argument is invalid, the port is taken, or aiohttp is not installed.
        ScenarioError: If the scenario's bots are missing or cannot be loaded.
    """
    options = _Options(port=port, pace=pace, seed=seed)
    if importlib.util.find_spec("aiohttp") is None:
        raise InputError("play needs a web server: pip install 'substrates-rl[play]'.")
    from substrates_rl.browser.server import Server, listen

    given = game_settings(substrate_options, players, map)
    setup = set_up_scenario(population, scenario, substrate, given, bots, trust, seat, is_open=True)
    adapter = Adapter(setup.match.substrate, AdapterSpec(sprite_size=8), setup.scenario.roles)
    with handling_interrupts(signal.default_int_handler), contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen(options.port))
        recording = Recording(Path(out).expanduser(), setup, adapter, options.seed) if out else None
        stack.enter_context(recording or contextlib.nullcontext())
        stack.callback(setup.runner.close)
        stack.callback(setup.match.close)
        game = stack.enter_context(
            contextlib.closing(HumanGame(setup, adapter, options.seed, recording))
        )
        server = Server(game, options.pace)
        # A thread of its own, since a notebook's main thread already runs a loop.
        loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        try:
            thread.submit(loop.run_until_complete, server.serve(listener, on_ready)).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(server.stop)
    return game.returns
