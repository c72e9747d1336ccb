"""Training into a bucket: the trainer works in a folder of the cache, and copies each change to the bucket."""

import uuid
from pathlib import Path

from casejax.errors import TrainingError
from casejax.support.files import SEAL, files_under, stamp
from casejax.support.remote import Remote

_OWNER = ".trainer"


class Mirror:
    """A bucket has no lock that dies with its owner, so the trainer that came last has the run, and any other stops."""

    def __init__(self, remote: Remote, folder: Path) -> None:
        """`folder` starts as a copy of files that the bucket has."""
        self.remote, self.folder = remote, folder
        self._in_bucket = self._stamps("")
        self._token = uuid.uuid4().hex.encode()

    def take_over(self, description: str) -> None:
        """`description` names the file that must still be as it was when it was copied."""
        ours = self.folder / description
        if self.remote.read(description) != (ours.read_bytes() if ours.exists() else None):
            raise TrainingError(f"another process has just written in {self.remote.url}: run this again")
        (self.folder / _OWNER).write_bytes(self._token)
        self.remote.upload(_OWNER, self.folder / _OWNER)

    def release(self) -> None:
        self.remote.delete(_OWNER)

    def pull(self, *names: str) -> None:
        """Downloads these files or folders."""
        for file in self.remote.files():
            if file.partition("/")[0] in names:
                (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
                self.remote.download(file, self.folder / file)
                self._in_bucket[file] = stamp(self.folder / file)

    def push(self, *names: str) -> None:
        """Makes these files or folders in the bucket as they are here, one after another.

        Within a folder, a seal follows the files that it vouches for, and nothing is deleted until the new is whole.
        """
        for name in names:
            stamps = self._stamps(name)
            changed = [file for file in stamps if stamps[file] != self._in_bucket.get(file)]
            gone = [file for file in self._in_bucket if Path(file).is_relative_to(name) and file not in stamps]
            if changed or gone:
                self._check_owner()
            for file in sorted(changed, key=lambda file: Path(file).name == SEAL):
                self.remote.upload(file, self.folder / file)
                self._in_bucket[file] = stamps[file]
            for file in gone:
                self.remote.delete(file)
                del self._in_bucket[file]

    def _stamps(self, name: str) -> dict[str, str]:
        files = filter(Path.exists, files_under(self.folder / name))
        return {file.relative_to(self.folder).as_posix(): stamp(file) for file in files}

    def _check_owner(self) -> None:
        if self.remote.read(_OWNER) != self._token:
            raise TrainingError(f"another process has taken over {self.remote.url}, so this one has stopped")
