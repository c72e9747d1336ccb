"""Files at a gs://, s3:// or hf:// URL: the only place that knows fsspec."""

import contextlib
import importlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from casejax.errors import InputError, TrainingError
from casejax.support.files import stays_inside, user_path

_CLIENTS = {
    "gs": ("gcsfs", "GCSFileSystem"),
    "s3": ("s3fs", "S3FileSystem"),
    "hf": ("huggingface_hub", "HfFileSystem"),
}
"""The module and class for each scheme. The extra that installs one is named for its scheme."""
_VERSION_FIELDS = "size", "generation", "ETag", "blob_id", "xet_hash"
_SECRETS = re.compile(r"\?\S+|(?<=//)[^/\s]+@|Bearer \S+")
"""A client's message may quote a signed URL or a header."""


def is_url(name: object) -> bool:
    return isinstance(name, str) and name.startswith(tuple(f"{scheme}://" for scheme in _CLIENTS))


def locate(root: str | os.PathLike[str], name: str = "") -> Path | str:
    """The path or URL of `name`, which is relative to `root` unless it is an absolute path or a URL."""
    # The root is checked even where it is not used, as a run saves it.
    remote = Remote(str(root)) if is_url(root) else None
    if is_url(name):
        return Remote(name).url
    if remote is None:
        return user_path(root) / user_path(name)
    return user_path(name) if user_path(name).is_absolute() else (remote / name).url


class Remote:
    """A file or folder, which need not exist. Credentials are the client's business: none passes through casejax."""

    def __init__(self, url: str) -> None:
        self._scheme, _, rest = url.partition("://")
        self._key = posixpath.normpath(rest)
        if not re.fullmatch(r"\w[\w.-]*(/[^?#]*)?", self._key):
            # The URL is not shown, as it may hold a password or a signature.
            raise InputError(
                f"a URL must be {self._scheme}://NAME/PATH, with no password, ? or # in it: "
                "credentials come from the environment"
            )
        self.url, self.name = f"{self._scheme}://{self._key}", posixpath.basename(self._key)

    def __truediv__(self, name: str) -> Remote:
        return Remote(f"{self.url}/{name}")

    def parents(self) -> list[Remote]:
        """The folders that it is in, nearest first."""
        return [self / "/".join([".."] * steps) for steps in range(1, self._key.count("/") + 1)]

    def check_can_write(self) -> None:
        if self._scheme == "hf":
            raise InputError(f"{self.url}: hf:// is for reading only. Write the run on a disk, and upload that folder")

    def files(self, recursive: bool = True) -> dict[str, str]:
        """The version of each file, by its path from here. If this is itself a file, that path is ""."""
        client = self._client()
        with self._reading():
            try:
                if recursive:
                    return self._versions(client.find(self._key, detail=True).values())
                return self._versions(client.ls(self._key, detail=True))
            except FileNotFoundError:
                return {}

    def _versions(self, entries: Iterable[dict[str, Any]]) -> dict[str, str]:
        versions = {}
        for entry in entries:
            # A cloud's console makes a folder as an empty file whose name ends with a slash.
            if entry["type"] != "file" or entry["name"].endswith("/"):
                continue
            name = "" if entry["name"] == self._key else entry["name"].removeprefix(f"{self._key}/")
            if not stays_inside(name):
                raise InputError(f"{self.url} has a file whose name leads outside it, {name!r}: rename or delete that")
            versions[name] = " ".join(str(entry[field]) for field in _VERSION_FIELDS if field in entry)
        return versions

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        client = self._client()
        with self._reading():
            try:
                return client.cat_file(self._key_of(name))
            except FileNotFoundError:
                return None

    def download(self, name: str, target: Path) -> None:
        client = self._client()
        with self._reading():
            client.get_file(self._key_of(name), str(target))

    def upload(self, name: str, source: Path) -> None:
        """The file appears whole or not at all."""
        client = self._client()
        checks = {"consistency": "size"} if self._scheme == "gs" else {}  # gcsfs checks nothing unless it is asked
        with self._writing():
            client.put_file(str(source), self._key_of(name), **checks)

    def delete(self, name: str) -> None:
        client = self._client()
        with self._writing(), contextlib.suppress(FileNotFoundError):
            client.rm_file(self._key_of(name))

    def _key_of(self, name: str) -> str:
        return f"{self._key}/{name}" if name else self._key

    def _client(self) -> Any:
        module, name = _CLIENTS[self._scheme]
        try:
            file_system = getattr(importlib.import_module(module), name)
        except ImportError as error:
            raise InputError(
                f'{self.url} needs {module}: install casejax with its extra, as in pip install ".[{self._scheme}]"'
            ) from error
        with self._reading():
            client = file_system()
        client.invalidate_cache()  # fsspec reuses a client, with listings that other machines may have outdated
        return client

    def _reading(self) -> contextlib.AbstractContextManager[None]:
        return _reporting(InputError, f"could not read {self.url}", "Check the URL, the network and your credentials")

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return _reporting(TrainingError, f"could not write in {self.url}", "What was saved before is intact")


@contextlib.contextmanager
def _reporting(kind: type[Exception], problem: str, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # each client has its own
        cause = _SECRETS.sub("", str(error).strip().partition("\n")[0])[:200].rstrip(".")
        raise kind(f"{problem}: {cause or type(error).__name__}. {advice}") from None
