"""Writes a run's metrics, as JSON lines and as TensorBoard events."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from substrates_rl._util import files

METRICS_FILE = "metrics.jsonl"
_TAIL_BYTES = 1 << 15


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Returns a dict for each update. Lines that a crash truncated or corrupted are skipped."""
    return files.json_lines(run / METRICS_FILE)


def last_metrics(run: Path) -> dict[str, Any] | None:
    """Returns the newest whole line, without reading the others."""
    return next((line for _, line in lines_from_end(run)), None)


def lines_from_end(run: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each whole line with the offset at which it ends, newest first."""
    path = run / METRICS_FILE
    if not path.exists():
        return
    with path.open("rb") as file:
        start, rest = file.seek(0, os.SEEK_END), b""
        while start:
            size = min(start, _TAIL_BYTES)
            start = file.seek(start - size)
            pieces = (file.read(size) + rest).splitlines(keepends=True)
            end = start + sum(map(len, pieces))
            rest = pieces.pop(0) if start and pieces else b""
            for text in reversed(pieces):
                with contextlib.suppress(ValueError):
                    if text.endswith(b"\n"):
                        yield end, json.loads(text)
                end -= len(text)


def scalars(line: Mapping[str, Any]) -> dict[str, float]:
    """Returns a line's numbers, with names such as `events/zap.source` for the nested ones."""
    values = dict(line)
    for table in ("events", "measures", "partner_returns"):
        values |= {f"{table}/{name}": value for name, value in line.get(table, {}).items()}
    values |= {f"agent_returns/{i}": x for i, x in enumerate(line["agent_returns"] or ())}
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


class MetricsLog:
    def __init__(self, run: Path, agent_steps: int) -> None:
        """Drops what was logged past `agent_steps`, which a resumed run is about to redo."""
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        ends = (end for end, line in lines_from_end(run) if line["agent_steps"] <= agent_steps)
        with (run / METRICS_FILE).open("ab") as file:
            file.truncate(next(ends, 0))
        self._lines = files.Appender(run / METRICS_FILE)
        self._events = RecordWriter(files.Appender(run / f"events.out.tfevents.{time.time():.6f}"))
        self._event = event_pb2.Event
        self._write_event(self._event(file_version="brain.Event:2"))
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._write_event(self._event(step=agent_steps + 1, session_log=restart))

    def write(self, line: Mapping[str, Any]) -> None:
        self._lines.write(f"{json.dumps(line)}\n".encode())
        event = self._event(step=line["agent_steps"])
        for name, value in scalars(line).items():
            event.summary.value.add(tag=name, simple_value=value)
        self._write_event(event)

    def sync(self) -> None:
        """Flushes to disk. Call it before a checkpoint, so that none is ahead of the metrics."""
        self._lines.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lines.close()
        self._events.close()

    def _write_event(self, event: Any) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
