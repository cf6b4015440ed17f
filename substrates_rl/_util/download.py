"""Downloads a file through pooch, with our progress bar and error message."""

from pathlib import Path

import pooch
from rich.progress import Progress

from substrates_rl._util.addresses import cause_of, withheld_logs, without_secrets
from substrates_rl._util.terminal import as_size, progress_bar
from substrates_rl.errors import RunError

_RETRIES, _TIMEOUT_SECONDS = 3, 30


def download(url: str, target: Path) -> Path:
    """Saves `url` as `target`, and returns that path.

    Raises:
        RunError: If every attempt fails.
    """
    name = target.name
    source = pooch.Pooch(target.parent, "", {name: None}, {name: url}, retry_if_failed=_RETRIES)
    pooch.get_logger().setLevel("WARNING")
    with progress_bar() as bar, withheld_logs():
        fetch = pooch.HTTPDownloader(_Bar(bar, name), chunk_size=1 << 20, timeout=_TIMEOUT_SECONDS)
        try:
            return Path(source.fetch(name, downloader=fetch))
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None):  # The disk failed, and not the network.
                raise
            cause = cause_of(error)
    # Outside the handler, so that the library's error is not even its context.
    raise RunError(
        f"could not download from {without_secrets(url)} ({cause}). Check the address, or "
        "download the file on another machine and give it with --from PATH."
    )


class _Bar:
    """A rich progress bar with the interface that pooch expects."""

    def __init__(self, bar: Progress, name: str) -> None:
        self._bar, self._task = bar, bar.add_task(name, total=None, status="")
        self._total = self._done = 0

    @property
    def total(self) -> int:
        return self._total

    @total.setter
    def total(self, size: int) -> None:
        """pooch sets this at the start of each attempt."""
        self._total, self._done = size, 0

    def update(self, size: int) -> None:
        self._done = min(self._done + size, self._total or self._done + size)
        self._bar.update(
            self._task, total=self._total or None, completed=self._done, status=as_size(self._done)
        )

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass
