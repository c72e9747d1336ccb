"""Fetches a site's dump by name into the cache."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path

import filelock

from casejax.config import cache_folder
from casejax.errors import InputError
from casejax.sources.archive import is_intact, opens
from casejax.sources.site_names import archive_names, dump_folders
from casejax.support.progress import progress

_TIMEOUT_SECONDS = 60


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_rest(url: str, partial: Path) -> None:
    """Carries on from the end of `partial`. A server whose file has changed since sends it whole."""
    version, headers = partial.with_suffix(".version"), {}
    if _size(partial):
        headers["Range"] = f"bytes={_size(partial)}-"
        if _size(version):
            headers["If-Range"] = version.read_text("utf-8")
    with (
        urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_SECONDS) as response,
        partial.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file,
    ):
        version.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified", ""), "utf-8")
        size = file.tell() + int(response.headers.get("Content-Length", 0))
        with progress(f"downloading {url.rpartition('/')[2]}", size / 1e3, "kB", file.tell() / 1e3) as advance:
            while data := response.read1(1 << 16):
                advance(file.write(data) / 1e3)
    if _size(partial) < size:
        raise OSError(f"it was cut short after {_size(partial):,} of {size:,} bytes")


def _fetch_whole(url: str, partial: Path) -> None:
    """Tries again for as long as each try gets further."""
    while True:
        before = _size(partial)
        try:
            return _fetch_rest(url, partial)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            return None
        except OSError, http.client.HTTPException:
            if _size(partial) <= before:
                raise


def _download(url: str, path: Path) -> None:
    """An archive gets its final name only when whole, and only one process fetches it."""
    partial = path.with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if opens(path):
            return
        _fetch_whole(url, partial)
        partial.with_suffix(".version").unlink(missing_ok=True)
        if not opens(partial):
            partial.unlink(missing_ok=True)
            raise OSError("it is not a whole 7z archive")
        partial.replace(path)


def download_site(site: str, base_url: str, date: str | None = None) -> list[Path]:
    """The site's archives, from the dump of that date if one is given."""
    urls = dump_folders(base_url.rstrip("/"), date)
    folder = cache_folder() / "sites" / hashlib.sha256(urls[0].encode()).hexdigest()[:12]
    layouts = [[folder / name for name in names] for names in archive_names(site)]
    for paths in layouts:
        if all(map(opens, paths)):
            return paths
    not_found = []
    for url, paths in ((url, paths) for url in urls for paths in layouts):
        try:
            for path in paths:
                _download(f"{url}/{path.name}", path)
            return paths
        except (OSError, ValueError, http.client.HTTPException) as error:
            if getattr(error, "code", None) != HTTPStatus.NOT_FOUND:
                raise InputError(
                    f"data.site: {site!r} is no file or folder, and downloading {url}/{path.name} failed: {error}. "
                    "Run the command again to carry on, or give the path of a dump"
                ) from None
            not_found.append(f"{url}/{path.name}")
    raise InputError(
        f"data.site: {site!r} is no file or folder, and there is no {' or '.join(not_found)} (404). "
        "Check the name, data.site_date and data.site_url, or give the path of a dump"
    )


def discard_damaged(paths: Iterable[Path]) -> bool:
    """Deletes those of the archives that are our own downloads and are damaged. Returns whether there were any."""
    damaged = [path for path in paths if path.is_relative_to(cache_folder() / "sites") and not is_intact(path)]
    for path in damaged:
        path.unlink(missing_ok=True)
    return bool(damaged)
