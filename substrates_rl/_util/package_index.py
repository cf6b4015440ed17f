"""Downloads a source archive from where pip would, without running any of its code."""

import ast
import importlib.util
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path
from typing import Any

from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from substrates_rl._util.addresses import cause_of, withheld_logs
from substrates_rl.errors import RunError


def download_source(requirement: str, sha256: str, folder: Path) -> Path:
    """Saves the archive of `name==version` in `folder`, and returns its path.

    Raises:
        RunError: If it is not found or has another hash. The message quotes no address.
    """
    with withheld_logs() as logged:
        try:
            finder = _finder(_pip_settings())
            with finder.session:  # type: ignore[attr-defined]
                for package in finder.find_matches(requirement):
                    if not package.link.is_wheel:
                        return finder.download(package.link, folder, {"sha256": [sha256]})
            # unearth only logs why it cannot read an index.
            status = re.search(r"Error\((\d{3})\)", " ".join(x.getMessage() for x in logged))
            cause = f"HTTP status {status[1]}" if status else "no index that pip may use has it"
        except Exception as error:  # unearth passes on its HTTP and parsing libraries' errors.
            cause = str(error) if isinstance(error, RunError) else cause_of(error)
    raise RunError(cause)  # Outside the handler, so that the library's error is not its context.


def _pip_settings() -> dict[str, str]:
    """Asks pip for its settings. An environment without pip has only the PIP_* variables."""
    settings = {}
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-P", "-m", "pip", "config", "list"]
        listing = subprocess.run(command, capture_output=True, text=True)
        if listing.returncode:  # Its message may quote a password.
            raise RunError("`pip config list` fails")
        for section in ("global", "download"):
            for key, value in re.findall(rf"(?m)^{section}\.([\w-]+)=(.*)", listing.stdout):
                settings[key] = ast.literal_eval(value)
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return settings


def _finder(settings: dict[str, str]) -> PackageFinder:
    indexes = settings.get("extra-index-url", "").split()
    indexes.append(settings.get("index-url") or PackageFinder().sources[0]["url"])
    proxy = settings.get("proxy")
    client: Any = PyPIClient(  # unearth's own types reject its client.
        auth=MultiDomainBasicAuth(prompting=False, index_urls=indexes),
        trusted_hosts=settings.get("trusted-host", "").split(),
        verify=_tls(settings),
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        timeout=float(settings.get("timeout") or settings.get("default-timeout") or 30),
        follow_redirects=True,
    )
    finder = PackageFinder(client, ignore_compatibility=True, respect_source_order=True)
    finder.sources.clear()  # A wheelhouse comes first, so that it serves without a network.
    for link in map(os.path.expanduser, settings.get("find-links", "").split()):
        if "://" in link or Path(link).exists():
            finder.add_find_links(link)
    if settings.get("no-index", "").lower() not in ("1", "y", "yes", "t", "true", "on"):
        for index in indexes:
            finder.add_index_url(index)
    return finder


def _tls(settings: dict[str, str]) -> ssl.SSLContext | bool:
    bundle = settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE")
    if not (bundle or "client-cert" in settings):
        return True
    context = ssl.create_default_context(cafile=bundle and Path(bundle).expanduser())
    if "client-cert" in settings:
        context.load_cert_chain(Path(settings["client-cert"]).expanduser())
    return context
