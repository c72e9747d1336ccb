"""Fetches a site's dump by name into the cache."""

import hashlib
import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Iterable
from pathlib import Path

import filelock

from casejax.config import cache_folder
from casejax.errors import InputError
from casejax.sources.archive import is_intact, member_sizes, opens
from casejax.support.progress import progress

_OWN_DOMAINS = {
    **{name: f"{name}.com" for name in ("stackoverflow", "serverfault", "superuser", "askubuntu", "stackapps")},
    "mathoverflow": "mathoverflow.net",
}
_TIMEOUT_SECONDS = 60


def is_site_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)*(?<!\.7z)(?<!\.xml)", name, re.IGNORECASE))


def _archive_names(site: str) -> list[str]:
    domain = site if site.endswith((".com", ".net")) else _OWN_DOMAINS.get(site, f"{site}.stackexchange.com")
    if domain == "stackoverflow.com":
        return [f"{domain}-{table}.7z" for table in ("Posts", "Comments", "Tags")]
    return [f"{domain}.7z"]


def _fetch(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with progress(f"downloading {url.rpartition('/')[2]}", size / 1e3, "kB") as advance:
            while data := response.read(1 << 16):
                advance(file.write(data) / 1e3)
        if file.tell() < size:
            raise OSError(f"it was cut short after {file.tell():,} of {size:,} bytes")


def download_site(site: str, base_url: str) -> list[Path]:
    """The site's archives. One gets its final name only when whole, and only one process fetches it."""
    base_url = base_url.rstrip("/")
    folder = cache_folder() / "sites" / hashlib.sha256(base_url.encode()).hexdigest()[:12]
    paths = [folder / name for name in _archive_names(site.lower())]
    for path in (path for path in paths if not opens(path)):
        url, partial = f"{base_url}/{path.name}", path.with_suffix(".partial")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(path.with_suffix(".lock")):
                try:
                    if not opens(path):
                        _fetch(url, partial)
                        member_sizes(partial)
                        partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
        except (OSError, ValueError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError):
                error.close()
            cause = "it is not a whole 7z archive" if isinstance(error, InputError) else error
            raise InputError(
                f"data.site: {site!r} is no file or folder, and downloading {url} failed: {cause}."
                " Check the name and data.site_url, or give the path of a dump"
            ) from None
    return paths


def discard_damaged(paths: Iterable[Path]) -> bool:
    """Deletes those of the archives that are our own downloads and are damaged. Returns whether there were any."""
    damaged = [path for path in paths if path.is_relative_to(cache_folder() / "sites") and not is_intact(path)]
    for path in damaged:
        path.unlink(missing_ok=True)
    return bool(damaged)
