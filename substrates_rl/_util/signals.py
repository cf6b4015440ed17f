"""Context managers that temporarily handle Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def handling_interrupts(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Installs `handler` for SIGINT and SIGTERM, and restores the previous handlers on exit.

    It does nothing outside the main thread, where Python cannot install handlers.
    """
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
    """Yields an event that the first SIGINT or SIGTERM sets, so that work can be saved.

    A second signal raises `KeyboardInterrupt` immediately.
    """
    interrupted = threading.Event()

    def handle(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    with handling_interrupts(handle):
        yield interrupted
