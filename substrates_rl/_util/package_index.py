"""Downloads a source archive from where pip would, without running any of its code."""

import contextlib
import logging
import logging.handlers
import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from substrates_rl._util.pip_settings import pip_settings
from substrates_rl.errors import InputError, RunError

_TIMEOUT_SECONDS = 30
_TRUE = {"1", "y", "yes", "t", "true", "on"}
Settings = Mapping[str, str]


def download_source(requirement: str, sha256: str, folder: Path) -> Path:
    """Fetches the file with that hash from pip's find-links, or else from its indexes.

    Args:
        requirement: A pinned requirement, `name==version`.
        sha256: The source archive's hash.
        folder: Where to save it. A local archive is not copied.

    Returns:
        The archive's path.

    Raises:
        InputError: If a pip setting is invalid.
        RunError: If no location has the archive. The message gives the cause for each.
    """
    settings, causes = pip_settings(), []
    locations = _locations(settings)
    auth = MultiDomainBasicAuth(prompting=False, index_urls=[url for _, url in locations])
    for kind, location in locations:
        where: dict[str, Any] = {kind: [location]}
        with _client(settings, location, auth) as client, _logged_warnings() as logged:
            finder = PackageFinder(client, ignore_compatibility=True, **where)
            try:
                for package in finder.find_matches(requirement):
                    if not package.link.is_wheel:
                        with _client(settings, package.link.url, auth) as downloader:
                            fetch = PackageFinder(downloader).download
                            return fetch(package.link, folder, {"sha256": [sha256]})
                cause = logged[-1].getMessage() if logged else "has no source archive of it"
            except Exception as error:  # unearth passes on its HTTP and parsing libraries' errors.
                if isinstance(error, OSError) and error.errno and not _is_local(location):
                    raise  # The disk failed, and not the network.
                cause = " ".join(str(error).split()) or type(error).__name__
        causes.append(f"{location}: {cause}")
    summary = "; ".join(causes) or "pip's no-index is set, and it has no find-links"
    raise RunError(_without_credentials(summary))


def _locations(settings: Settings) -> list[tuple[str, str]]:
    """Returns (PackageFinder's argument, location) pairs, with local ones first."""
    found = [("find_links", link) for link in settings.get("find-links", "").split()]
    if settings.get("no-index", "").lower() not in _TRUE:
        index = settings.get("index-url") or PackageFinder().sources[0]["url"]
        extras = settings.get("extra-index-url", "").split()
        found += [("index_urls", url) for url in (index, *extras)]
    found = [(kind, os.path.expanduser(location)) for kind, location in found]  # noqa: PTH111
    return sorted(found, key=lambda pair: not _is_local(pair[1]))


def _is_local(location: str) -> bool:
    return location.startswith("file:") or "://" not in location


def _client(settings: Settings, url: str, auth: MultiDomainBasicAuth) -> Any:
    """Returns an HTTP client for `url`. unearth's own types reject its client, hence Any."""
    proxy = settings.get("proxy")
    try:
        parts = urlsplit(url)
        names = {parts.hostname, parts.netloc.rpartition("@")[2]}
        is_trusted = bool(names & set(settings.get("trusted-host", "").split()))
        return (_TrustingClient if is_trusted else PyPIClient)(
            auth=auth,
            verify=_tls_context(settings, is_trusted),
            proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}",
            timeout=float(settings.get("timeout", _TIMEOUT_SECONDS)),
            follow_redirects=True,
        )
    except Exception as error:
        raise InputError(
            f"pip's settings cannot be used ({_without_credentials(str(error))}); check cert, "
            "client-cert, proxy, timeout and the URLs in `pip config list`."
        ) from None


class _TrustingClient(PyPIClient):
    """Allows plain HTTP. unearth's own `trusted_hosts` would bypass the proxy."""

    def iter_secure_origins(self) -> Iterator[tuple[str, str, str]]:
        yield "*", "*", "*"


def _tls_context(settings: Settings, is_trusted: bool) -> ssl.SSLContext | bool:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    bundle, own = settings.get("cert", bundle), settings.get("client-cert")
    if not (bundle or own):
        return not is_trusted
    context = ssl.create_default_context()
    if is_trusted:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif bundle:
        path = Path(bundle).expanduser()
        context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
    if own:
        context.load_cert_chain(Path(own).expanduser())
    return context


@contextlib.contextmanager
def _logged_warnings() -> Iterator[list[logging.LogRecord]]:
    """unearth logs an index's HTTP errors, and then reports that it has no files."""
    logger, handler = logging.getLogger("unearth"), logging.handlers.BufferingHandler(1000)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def _without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
