"""Limits torch to one thread, as in a worker.

Floating-point sums vary with the number of threads. Also, after a fork of a process that has used
several threads, torch deadlocks waiting for threads that were not copied.
"""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    if not (torch := sys.modules.get("torch")):
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
