"""Calls a function in a new process, to isolate its crashes, memory and global state."""

import pickle
import signal
from collections.abc import Callable, Mapping
from typing import Any

from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.serve import WorkerContext


class _Caller:
    def __init__(self, context: WorkerContext) -> None:
        # Unlike a pool's workers, it must exit on SIGTERM, even during imports.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def call(self, function: Callable[..., Any] | bytes, *args: Any) -> Any:
        return (pickle.loads(function) if isinstance(function, bytes) else function)(*args)


class Isolated(Pool):
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        super().__init__(1, _Caller, environment=environment or {})

    def __call__(self, function: Callable[..., Any] | bytes, *args: Any) -> Any:
        """Calls `function(*args)` in the other process. If it is bytes, it is unpickled there."""
        return self.call("call", function, *args)[0]
