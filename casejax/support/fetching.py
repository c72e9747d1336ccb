"""Copies of remote files in the cache. Each version of a file is downloaded once."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from casejax.config import cache_folder
from casejax.errors import InputError
from casejax.support.files import atomic_write, files_under, remove, stamp, user_path, write_json
from casejax.support.progress import log
from casejax.support.remote import Remote, is_url


def local_path(location: str | os.PathLike[str], beside: Callable[[Path], bool] | None = None) -> Path:
    """A path as it is; for a URL, an up-to-date copy of the file or folder, which exists only if that does.

    `beside` picks, by name, other files of the same folder that must lie next to the copy.
    """
    if not is_url(location):
        return user_path(location)
    remote = Remote(str(location))
    if not (beside and remote.parents()):
        return fetch(remote, remote.files(), "input")
    folder = remote.parents()[0]
    files = folder.files(recursive=False)
    wanted = {name: version for name, version in files.items() if name == remote.name or beside(Path(name))}
    return fetch(folder, wanted, f"beside {remote.name}") / remote.name


def input_file(location: str | os.PathLike[str]) -> Path:
    """`local_path` for a file that is about to be read. The reader reports on a path, but would not know the URL."""
    if not is_url(location):
        return user_path(location)
    remote = Remote(str(location))
    if "" not in (files := remote.files()):
        raise InputError(f"{remote.url} {'must be a file' if files else 'does not exist'}")
    return fetch(remote, files, "input")


def place_for(remote: Remote, purpose: str) -> Path:
    """A folder of its own in the cache."""
    folder = cache_folder() / "remote" / hashlib.blake2b(f"{purpose} {remote.url}".encode(), digest_size=10).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def fetch(remote: Remote, versions: Mapping[str, str], purpose: str) -> Path:
    """A copy that holds just these of `remote.files()`. It keeps its name, which gives a table its format."""
    import filelock

    place = place_for(remote, purpose)
    copy, record = place / "copy" / remote.name, place / "versions.json"
    with filelock.FileLock(place / "lock"):
        held = _read_record(record)
        current = {name for name, version in versions.items() if held.get(name) == (version, stamp(copy / name))}
        _keep_only(copy, {copy / name for name in current})
        if missing := sorted(versions.keys() - current):
            log.info("fetching %s", remote.url)
        try:
            for name in missing:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(copy / name) as draft:
                    remote.download(name, draft)
                held[name] = versions[name], stamp(copy / name)
        finally:
            if missing:
                write_json(record, held)
    return copy


def _read_record(path: Path) -> dict[str, tuple[str, str]]:
    """The version of each file that was downloaded, and the stamp of its copy."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, tuple[str, str]])
    except FileNotFoundError, msgspec.DecodeError:
        return {}


def _keep_only(path: Path, files: set[Path]) -> None:
    if files.isdisjoint(files_under(path)):
        remove(path)
    elif path.is_dir():
        for each in path.iterdir():
            _keep_only(each, files)
