"""Context managers that temporarily handle Ctrl-C, SIGTERM and a hang-up of the terminal."""

import contextlib
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def handling_interrupts(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Installs `handler` for SIGINT, SIGTERM and SIGHUP, and restores the previous ones on exit.

    SIGHUP stays ignored under nohup. Outside the main thread Python cannot install handlers.
    """
    received: set[int] = set()

    def handle(number: int, frame: object) -> None:
        # A closing session sends several signals, which must not cut short the saving.
        has_hung_up = signal.SIGHUP in {*received, number}
        is_echo = has_hung_up and len(received) > 0 and number != signal.SIGINT
        received.add(number)
        if number == signal.SIGHUP:
            _discard_unread_output()
        if not is_echo:
            handler(number, frame)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """Yields an event that the first SIGINT, SIGTERM or SIGHUP sets, so that work can be saved.

    A second Ctrl-C or SIGTERM raises `KeyboardInterrupt` immediately.
    """
    interrupted = threading.Event()

    def handle(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    with handling_interrupts(handle):
        yield interrupted


def _discard_unread_output() -> None:
    """Printing to a terminal or a pipe that is gone would raise, in the midst of saving."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLOUT)
    for descriptor, events in outputs.poll(0):
        if events & (select.POLLHUP | select.POLLERR):
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), descriptor)
