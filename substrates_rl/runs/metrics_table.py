"""Reads a run's metrics as columns. A long run has too many lines to keep as dicts."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.json
import pydantic_core

from substrates_rl.runs.metrics_log import METRICS_FILE

_BLOCK_BYTES = 1 << 22
_NUMBERS = (
    *("agent_steps", "seconds", "episodes", "per_capita_return", "equality"),
    *("steps_per_second", "memory_bytes", "parameters"),
    *("efficiency", "sustainability", "peace"),
)
_SCHEMA = pyarrow.schema(
    {
        **dict.fromkeys(_NUMBERS, pyarrow.float64()),
        "agent_returns": pyarrow.list_(pyarrow.float64()),
    }
)


@dataclasses.dataclass(frozen=True)
class MetricsTable:
    """Columns [update], with NaN for null. `agent_returns` is [update, agent]."""

    path: Path
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self["agent_steps"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def rows(self, chosen: np.ndarray | slice) -> "MetricsTable":
        return MetricsTable(
            self.path, {name: column[chosen] for name, column in self.columns.items()}
        )

    def with_episodes(self, name: str = "per_capita_return") -> "MetricsTable":
        """Returns the updates in which episodes ended, and that have a value in this column."""
        has_value = ~np.isnan(self[name]).all(tuple(range(1, self[name].ndim)))
        chosen = (self["episodes"] > 0) & has_value
        return self if chosen.all() else self.rows(chosen)

    def lines(self) -> Iterator[dict[str, Any]]:
        """Reads these updates' whole lines from the file."""
        with self.path.open("rb") as file:
            for offset in self["offset"].tolist():
                file.seek(offset)
                yield pydantic_core.from_json(file.readline())  # Faster than json.


def read_table(run: Path) -> MetricsTable:
    """Reads a run's metrics. Lines that a crash truncated or corrupted are skipped."""
    path, tables, offsets = run / METRICS_FILE, [_SCHEMA.empty_table()], [np.zeros(0, int)]
    with path.open("rb") as file:
        while texts := file.readlines(_BLOCK_BYTES):
            sizes = np.array(list(map(len, texts)))
            starts = file.tell() - sizes[::-1].cumsum()[::-1]
            table = _parsed(texts) if texts[-1].endswith(b"\n") else None
            if table is None:
                kept = [index for index, text in enumerate(texts) if _is_whole(text)]
                table, starts = _parsed([texts[index] for index in kept]), starts[kept]
            if table is not None:
                tables.append(table)
                offsets.append(starts)
    whole = pyarrow.concat_tables(tables)
    columns = {name: whole[name].to_numpy() for name in _NUMBERS}
    returns = whole["agent_returns"].combine_chunks()
    lengths = returns.value_lengths().fill_null(0).to_numpy()
    by_agent = np.full((len(whole), lengths.max(initial=0)), np.nan)
    by_agent[np.arange(by_agent.shape[1]) < lengths[:, None]] = returns.flatten().to_numpy(False)
    return MetricsTable(
        path, columns | {"agent_returns": by_agent, "offset": np.concatenate(offsets)}
    )


def _parsed(texts: list[bytes]) -> pyarrow.Table | None:
    options = pyarrow.json.ParseOptions(_SCHEMA, unexpected_field_behavior="ignore")
    with contextlib.suppress(pyarrow.ArrowInvalid):
        reading = pyarrow.json.ReadOptions(block_size=max(1 << 19, *map(len, texts), 0))
        table = pyarrow.json.read_json(
            pyarrow.BufferReader(b"".join(texts)), reading, options, pyarrow.system_memory_pool()
        )
        return table if len(table) == len(texts) else None
    return None


def _is_whole(text: bytes) -> bool:
    with contextlib.suppress(ValueError):
        return text.endswith(b"\n") and isinstance(json.loads(text), dict)
    return False
