"""Downloads a file, with a progress bar and retries that go on where the last one broke off."""

import http
import http.client
import time
import urllib.error
import urllib.request
from pathlib import Path

from substrates_rl.errors import RunError
from substrates_rl.terminal import progress_bar

_ATTEMPTS = 4
_FIRST_PAUSE, _TIMEOUT = 0.5, 30  # Seconds.
_WORTH_RETRYING = {408, 429, 500, 502, 503, 504}


def download(url: str, target: Path) -> Path:
    with progress_bar() as bar, target.open("wb") as file:
        task = bar.add_task(url.rpartition("/")[2], total=None, status="")
        for attempt in range(_ATTEMPTS):
            headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
            try:
                request = urllib.request.Request(url, headers=headers)
                with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
                    if response.status != http.HTTPStatus.PARTIAL_CONTENT:
                        file.seek(0)
                        file.truncate()
                    total = response.length and file.tell() + response.length
                    while chunk := response.read1(1 << 20):
                        file.write(chunk)
                        size = file.tell()
                        bar.update(task, total=total, completed=size, status=f"{size / 1e6:.1f} MB")
                if total and file.tell() < total:
                    raise ConnectionError(f"it broke off at {file.tell():,} of {total:,} bytes")
                return target
            except (
                urllib.error.URLError,
                http.client.HTTPException,
                ConnectionError,
                TimeoutError,
            ) as error:
                is_final = (
                    isinstance(error, urllib.error.HTTPError) and error.code not in _WORTH_RETRYING
                )
                if is_final or attempt == _ATTEMPTS - 1:
                    raise RunError(
                        f"could not download {url} ({error}). Download it on another machine, and "
                        "give it with --from PATH."
                    ) from error
                time.sleep(_FIRST_PAUSE * 2**attempt)
    raise AssertionError
