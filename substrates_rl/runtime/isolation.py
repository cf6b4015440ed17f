"""Calls a function in a fresh process, whose crash, memory and global state are its own."""

import pickle
import signal
from collections.abc import Callable, Mapping
from typing import Any

from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.serve import WorkerContext


class _Caller:
    def __init__(self, context: WorkerContext) -> None:
        # Unlike a pool's workers it must stop when asked, even while it still imports.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def call(self, function: Callable[..., Any] | bytes, *args: Any) -> Any:
        return (pickle.loads(function) if isinstance(function, bytes) else function)(*args)


class Isolated(Pool):
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        super().__init__(1, _Caller, environment=environment or {})

    def __call__(self, function: Callable[..., Any] | bytes, *args: Any) -> Any:
        """A function that comes pickled is first opened in the other process."""
        return self.call("call", function, *args)[0]
