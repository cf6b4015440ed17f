"""Writes a run's metrics, as JSON lines and as TensorBoard events."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from substrates_rl import files

METRICS_FILE = "metrics.jsonl"
_TAIL_BYTES = 1 << 15


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """One dict for each update. A last line that a crash cut short is left out."""
    path = run / METRICS_FILE
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in whole_lines if line.strip()]


def last_metrics(run: Path) -> dict[str, Any] | None:
    """The newest whole line, without reading the others."""
    with (
        contextlib.suppress(FileNotFoundError, IndexError, ValueError),
        (run / METRICS_FILE).open("rb") as file,
    ):
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return json.loads(file.read().split(b"\n")[-2])
    return None


class MetricsLog:
    def __init__(self, run: Path, agent_steps: int) -> None:
        """Drops what was logged past `agent_steps`, which a resumed run is about to redo."""
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        kept = [line for line in read_metrics(run) if line["agent_steps"] <= agent_steps]
        text = "".join(f"{json.dumps(line)}\n" for line in kept)
        files.write_atomically(run / METRICS_FILE, text.encode())
        self._lines = (run / METRICS_FILE).open("a")
        self._events = RecordWriter((run / f"events.out.tfevents.{time.time():.6f}").open("wb"))
        self._event = event_pb2.Event
        self._write_event(self._event(file_version="brain.Event:2"))
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._write_event(self._event(step=agent_steps + 1, session_log=restart))

    def write(self, line: Mapping[str, Any]) -> None:
        self._lines.write(f"{json.dumps(line)}\n")
        self._lines.flush()
        values = {**line, **{f"events/{name}": count for name, count in line["events"].items()}}
        values |= {f"agent_returns/{i}": x for i, x in enumerate(line["agent_returns"] or ())}
        scalars = {name: value for name, value in values.items() if isinstance(value, int | float)}
        event = self._event(step=line["agent_steps"])
        for name, value in scalars.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._write_event(event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lines.close()
        self._events.close()

    def _write_event(self, event: Any) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
        self._events.flush()
