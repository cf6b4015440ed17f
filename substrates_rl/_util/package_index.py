"""Downloads a source archive from where pip would, without running any of its code."""

import logging
import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.errors import HashMismatchError
from unearth.fetchers import PyPIClient

from substrates_rl._util.addresses import cause_of, is_address, withheld_logs, without_secrets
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
        with withheld_logs() as logged, _client(settings, location, auth) as client:
            try:
                finder = PackageFinder(client, ignore_compatibility=True, **where)
                for package in finder.find_matches(requirement):
                    if not package.link.is_wheel:
                        with _client(settings, package.link.url, auth) as downloader:
                            fetch = PackageFinder(downloader).download
                            return fetch(package.link, folder, {"sha256": [sha256]})
                cause = _logged_cause(logged)
            except HashMismatchError:
                cause = "Hash mismatch: its file of that name is another one"
            except Exception as error:  # unearth passes on its HTTP and parsing libraries' errors.
                if isinstance(error, OSError) and error.errno and not _is_local(location):
                    raise  # The disk failed, and not the network.
                cause = cause_of(error)
        is_path = not is_address(location.removeprefix("file:")) and "@" not in location
        causes.append(f"{location if is_path else without_secrets(location)}: {cause}")
    raise RunError("; ".join(causes) or "pip's no-index is set, and it has no find-links")


def _logged_cause(records: list[logging.LogRecord]) -> str:
    """unearth logs why it cannot read an index, and then reports that it has no files."""
    text = "\n".join(record.getMessage() for record in records)
    if status := re.search(r": (?:Client|Server) Error\((\d{3})\)", text):
        return f"HTTP status {status[1]}"
    if "not being trusted" in text:
        return "it is plain HTTP, and pip's trusted-host does not name it"
    return "it is no package index" if records else "has no source archive of it"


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
        cause = cause_of(error)
    raise InputError(
        f"pip's settings cannot be used ({cause}); check cert, client-cert, proxy, timeout and "
        "the URLs in `pip config list`."
    )


class _TrustingClient(PyPIClient):
    """Allows plain HTTP. unearth's own `trusted_hosts` would bypass the proxy."""

    def iter_secure_origins(self) -> Iterator[tuple[str, str, str]]:
        yield "*", "*", "*"


def _tls_context(settings: Settings, is_trusted: bool) -> ssl.SSLContext | bool:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    bundle, client_cert = settings.get("cert", bundle), settings.get("client-cert")
    if not (bundle or client_cert):
        return not is_trusted
    context = ssl.create_default_context()
    if is_trusted:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif bundle:
        path = Path(bundle).expanduser()
        context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
    if client_cert:
        context.load_cert_chain(Path(client_cert).expanduser())
    return context
