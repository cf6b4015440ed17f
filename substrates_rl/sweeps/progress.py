"""Shows a sweep's progress: one bar for the sweep, and one for each local running trial."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.progress import Progress, TaskID

from substrates_rl.runs.metrics_log import last_metrics
from substrates_rl.sweeps.grid import Trial

_MOST_BARS, _LABEL_WIDTH = 16, 36


@contextlib.contextmanager
def trial_bars(
    bar: Progress, trials: Mapping[str, Trial], running: set[str], home: Path
) -> Iterator[None]:
    """Follows the metrics of the trials whose names are in `running`."""
    rows: dict[str, TaskID] = {}
    stop = threading.Event()

    def refresh() -> None:
        names = set() if stop.is_set() else set(sorted(running.copy())[:_MOST_BARS])
        for name in set(rows) - names:
            bar.remove_task(rows.pop(name))
        for name in names:
            if name not in rows:
                label = f"  {trials[name].label[-_LABEL_WIDTH:]}"
                rows[name] = bar.add_task(label, total=1, status="starting")
            if line := last_metrics(home / name):
                done = trials[name].config.share_done(line)
                status = f"{line['steps_per_second']:,.0f}/s" if done < 1 else "evaluating"
                bar.update(rows[name], completed=min(done, 1), status=status)

    def follow() -> None:
        while not stop.wait(1):
            refresh()
        refresh()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
