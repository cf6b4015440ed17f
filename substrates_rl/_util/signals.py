"""Lends Ctrl-C and SIGTERM to a handler of ours, for a while."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def handling_interrupts(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Does nothing off the main thread, where Python allows no handler."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """The first signal only sets the event, so that work can be saved; a second stops at once."""
    interrupted = threading.Event()

    def handle(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    with handling_interrupts(handle):
        yield interrupted
