"""Finds the XML files of a Stack Exchange dump: in a folder, in one archive, or in one archive each."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from casejax.errors import InputError
from casejax.sources import archive, files
from casejax.sources.download import download_site
from casejax.sources.site_names import is_site_name
from casejax.support.fetching import local_path
from casejax.support.progress import progress
from casejax.support.remote import locate

DUMP_FILES = "Posts.xml", "Comments.xml", "Tags.xml"

_ONE_TABLE = re.compile(r"(.+)-(?:posts|comments|tags)\.7z", re.IGNORECASE)


class DumpFile(NamedTuple):
    """A file, or the member of this name and size in an archive."""

    path: Path
    member: str = ""
    size: int = 0

    def __str__(self) -> str:
        return f"{self.path}: {self.member}" if self.member else str(self.path)

    def chunks(self) -> Iterator[str]:
        if not self.member:
            yield from files.read_chunks(self.path)
            return
        with progress(f"reading {self.member}", self.size / 1e3, "kB") as advance:
            for chunk in files.decode(archive.read_member(self.path, self.member, files.CHUNK_BYTES), str(self)):
                advance(files.CHUNK_BYTES / 1e3)
                yield chunk


def _site_of(path: Path) -> str | None:
    match = _ONE_TABLE.fullmatch(path.name)
    return match[1] if match else None


def _in_archives(paths: list[Path], where: Path) -> dict[str, DumpFile]:
    dump_files: dict[str, DumpFile] = {}
    for path in paths:
        for member, size in archive.member_sizes(path).items():
            name = PurePosixPath(member).name.capitalize()
            if name in dump_files:
                raise InputError(f"data.site: {where} holds more than one {name}: name the archive of one site")
            if name in DUMP_FILES:
                dump_files[name] = DumpFile(path, member, size)
    return dump_files


def _of_same_dump(named: Path) -> Callable[[Path], bool] | None:
    """Which files beside the named one are read with it."""
    if files.plain_name(named).name == "posts.xml":
        return lambda other: files.plain_name(other).name.capitalize() in DUMP_FILES
    if _site_of(named):
        return lambda other: _site_of(other) == _site_of(named)
    return None


def find_dump_files(site: str, root: Path | str, base_url: str, date: str | None) -> dict[str, DumpFile]:
    """Those of `DUMP_FILES` that the site has, Posts.xml among them."""
    location = locate(root, site)
    path = local_path(location, _of_same_dump(Path(site)))
    if date and path.exists():
        raise InputError(f"data.site_date picks a dump to download, but data.site is the local {location}: remove one")
    folder = path.parent if path.is_file() and files.plain_name(path).name == "posts.xml" else path
    if folder.is_dir():
        dump_files = {name: DumpFile(found) for name in DUMP_FILES if (found := files.find_file(folder, name))}
        if "Posts.xml" not in dump_files:
            archives = [each for each in files.files_in(folder) if each.suffix.lower() == ".7z"]
            dump_files |= _in_archives([each for each in archives if _site_of(each)] or archives, folder)
    elif path.is_file():
        siblings = [each for each in files.files_in(path.parent) if _site_of(path) and _site_of(each) == _site_of(path)]
        dump_files = _in_archives(siblings or [path], path)
    elif is_site_name(site):
        dump_files = _in_archives(download_site(site, base_url, date), path)
    else:
        raise InputError(f"data.site: {location} does not exist (paths are relative to data.root, {locate(root)})")
    if "Posts.xml" not in dump_files:
        raise InputError(f"data.site: {location} has no Posts.xml: name a dump's folder or its .7z archive")
    return dump_files
