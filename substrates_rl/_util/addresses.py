"""Keeps the secrets that an address may hold out of messages and logs.

A token can be anywhere but in the host, and libraries quote an address whole, in parts, encoded
or after a redirect. So their texts are never passed on.
"""

import contextlib
import logging
import logging.handlers
import re
import ssl
from collections.abc import Iterator

_LIBRARIES = ("urllib3", "httpx", "httpx2", "httpcore", "httpcore2", "unearth", "distributed")


def is_address(text: str) -> bool:
    """Whether `text` has a scheme or a login. `Path` leaves only one slash after a scheme."""
    return bool(re.match(r"\s*[a-zA-Z][\w+.-]*:/|[^/]*:.*@|[^/]+@[^/]+\.[^/]+/|.*\?.*=", text))


def without_secrets(address: str) -> str:
    """Returns the scheme, host and port. If an `@` leaves the host in doubt, that is hidden too."""
    parts = re.fullmatch(
        r"([a-zA-Z][\w+.-]*://)?(?:(?:[^/?#]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d+)?)([/?#][^@]*)?|.*)",
        address.strip(),
        re.DOTALL,
    )
    assert parts
    scheme, host, rest = parts.groups("")
    return scheme + (host or "...") + "/..." * bool(rest)


def scrubbed(text: str) -> str:
    """Applies `without_secrets` to each address in `text`."""
    return re.sub(r"[a-zA-Z][\w+.-]*://\S+", lambda found: without_secrets(found[0]), text)


def cause_of(error: BaseException) -> str:
    """Names an HTTP status, a TLS or system error, or else the kind of `error`."""
    cause: BaseException | None = error
    while cause:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return f"HTTP status {status}"
        if isinstance(cause, ssl.SSLError):
            return f"TLS error {getattr(cause, 'reason', None) or cause.errno}"
        if isinstance(cause, OSError) and cause.errno and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__


@contextlib.contextmanager
def withheld_logs() -> Iterator[list[logging.LogRecord]]:
    """Yields the network libraries' warnings. None of their records reaches a user's log."""
    handler = logging.handlers.BufferingHandler(1000)
    handler.setLevel(logging.WARNING)
    earlier = {log: (log.handlers, log.propagate) for log in map(logging.getLogger, _LIBRARIES)}
    for logger in earlier:
        logger.handlers, logger.propagate = [handler], False
    try:
        yield handler.buffer
    finally:
        for logger, settings in earlier.items():
            logger.handlers, logger.propagate = settings
