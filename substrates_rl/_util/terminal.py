"""Progress bars and byte sizes. Bars go to standard error, so standard output has only results."""

from rich import filesize, progress
from rich.console import Console


def progress_bar(visible: bool = True) -> progress.Progress:
    """Builds a bar that shows a task's description before it, and its `status` field after."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True, compact=True),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False),
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not visible,
    )


def as_size(count: float) -> str:
    """Formats a number of bytes in decimal units."""
    return filesize.decimal(int(count))
