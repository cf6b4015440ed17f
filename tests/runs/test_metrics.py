import json

import numpy as np
import pytest

from substrates_rl.runs.metrics_log import METRICS_FILE, MetricsLog, lines_from_end, read_metrics
from substrates_rl.runs.metrics_table import read_table


@pytest.mark.parametrize("block", [40, 1 << 20])
def test_every_reader_takes_the_same_lines_from_a_damaged_file(tmp_path, monkeypatch, block):
    monkeypatch.setattr("substrates_rl.runs.metrics_log._TAIL_BYTES", block)
    monkeypatch.setattr("substrates_rl.runs.metrics_table._BLOCK_BYTES", 5 * block)
    lines = [{"agent_steps": n, "agent_returns": [n, None] if n % 2 else None} for n in range(30)]
    texts = [f"{json.dumps(line)}\n" for line in lines]
    texts.insert(9, "\0\0\0 garbled\n")
    (tmp_path / METRICS_FILE).write_text("".join(texts) + '{"agent_steps": 30}')
    table = read_table(tmp_path)
    assert read_metrics(tmp_path) == list(table.lines()) == lines
    assert [line for _, line in lines_from_end(tmp_path)] == lines[::-1]
    np.testing.assert_array_equal(table["agent_returns"][2:4], [[np.nan] * 2, [3, np.nan]])
    with MetricsLog(tmp_path, 20) as log:
        log.write(last := {"agent_steps": 21, "events": {}, "agent_returns": None})
    assert read_metrics(tmp_path) == [*lines[:21], last]
