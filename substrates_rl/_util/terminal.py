"""Progress bars, tables and byte sizes. Bars go to standard error, away from the results."""

from rich import box, filesize, progress
from rich.console import Console
from rich.table import Table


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


def wide_console() -> Console:
    """Lets a narrow terminal wrap the lines, since rich would cut the numbers short."""
    return Console(markup=False, highlight=False, emoji=False, width=10_000)


def plain_table(first: str, *numbers: str) -> Table:
    """Builds a table with a column of names, and columns of numbers."""
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in numbers:
        table.add_column(column, justify="right")
    return table
