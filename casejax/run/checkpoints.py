"""Checkpoints of an unfinished run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from casejax.errors import InputError
from casejax.run.trees import load_tree, save_tree
from casejax.support.files import remove, whole, write_json
from casejax.support.progress import log


class Position(msgspec.Struct):
    stage: int = 0
    step: int = 0
    earlier_steps: int = 0
    best: float | None = None
    """The stage's best dev score so far."""


class Checkpoints:
    """Keeps the newest two, so that there is one to fall back on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*"), reverse=True)

    def save(self, position: Position, tree: Any) -> None:
        self.folder.mkdir(exist_ok=True)
        path = self.folder / f"{position.earlier_steps + position.step:09}"
        with whole(path) as draft:
            save_tree(draft, tree)
            write_json(draft / "position.json", position)
        # Any later one is damaged, or training would have carried on from it.
        kept = [other for other in self._newest_first() if other <= path][:2]
        for other in {*self.folder.iterdir()} - {*kept}:
            remove(other)

    def restore(self) -> tuple[Position, Callable[[Any], Any]] | None:
        """The newest checkpoint that is intact, as its position and the result of `load_tree`."""
        for path in self._newest_first():
            try:
                return msgspec.json.decode((path / "position.json").read_bytes(), type=Position), load_tree(path)
            except (InputError, OSError, msgspec.DecodeError):
                log.warning("the checkpoint %s is damaged; going back to the state before it", path)
        return None
