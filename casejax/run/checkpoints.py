"""Checkpoints of an unfinished run."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from casejax.errors import TrainingError
from casejax.run.metrics import METRICS, TENSORBOARD
from casejax.run.mirror import Mirror
from casejax.run.trees import cause_of, load_arrays, named_arrays, this_host_alone, writing_in
from casejax.support.files import is_intact, remove, seal, write_json
from casejax.support.progress import log
from casejax.support.remote import locate
from casejax.training.mesh import from_leader

_FOLDER = "checkpoints"


class Position(msgspec.Struct):
    stage: int = 0
    step: int = 0
    earlier_steps: int = 0
    best: float | None = None
    """The stage's best dev score so far."""


class Checkpoints:
    """orbax's manager keeps the newest two, so that there is one to fall back on.

    Only a checksum can show a checkpoint to be damaged, and then it is moved aside. One that cannot be read stops the
    run, since it may well be readable later.
    """

    def __init__(self, run: Path | str, mirror: Mirror | None = None) -> None:
        """`run` is a path or a URL. The host that reads and writes at a URL does so through `mirror`."""
        self.folder, self._mirror = locate(run, _FOLDER), mirror
        local = mirror.folder if mirror else Path(run).absolute()
        self._path, self._aside = local / _FOLDER, local / "damaged-checkpoints"
        self._damaged: list[Path] = []
        self._manager: Any = None

    def restore(self) -> tuple[Position, dict[str, np.ndarray]] | None:
        """The newest checkpoint that is intact. The first host reads it for all, so every host must call it."""
        return from_leader(self._read_newest, tuple[Position, dict[str, np.ndarray]] | None)

    def _read_newest(self) -> tuple[Position, dict[str, np.ndarray]] | None:
        if self._mirror:
            self._mirror.pull(_FOLDER, METRICS, TENSORBOARD)
        try:
            for path in self._newest_first():
                if is_intact(path):
                    position = msgspec.json.decode((path / "position.json").read_bytes(), type=Position)
                    return position, load_arrays(path / "default")
                where = f"{self.folder}/{path.name}"
                log.warning("the checkpoint %s is damaged or incomplete; going back to the state before it", where)
                self._damaged.append(path)
        except Exception as error:  # orbax and tensorstore report a failed read under many types
            cause = cause_of(error)[:200]
            raise TrainingError(f"could not read {self.folder}: {cause}. Nothing was changed: try again") from error
        return None

    def _newest_first(self) -> list[Path]:
        try:
            return sorted((path for path in self._path.iterdir() if path.name.isdecimal()), reverse=True)
        except FileNotFoundError:
            return []

    def save(self, position: Position, tree: Any) -> None:
        import orbax.checkpoint as ocp

        if self._manager is None:
            self._move_damaged_aside()
            self._path.mkdir(exist_ok=True)
            options = ocp.CheckpointManagerOptions(
                max_to_keep=2,
                step_format_fixed_length=9,
                create=False,
                cleanup_tmp_directories=True,
                enable_async_checkpointing=False,
                multiprocessing_options=this_host_alone(),
            )
            self._manager = ocp.CheckpointManager(self._path, options=options)
        step = position.earlier_steps + position.step
        with writing_in(self._path):
            self._manager.save(step, args=ocp.args.PyTreeSave(named_arrays(tree)))
        write_json(self._path / f"{step:09}" / "position.json", position)
        seal(self._path / f"{step:09}")
        if self._mirror:
            self._mirror.push(METRICS, TENSORBOARD, _FOLDER)  # so that no checkpoint is ahead of the metrics

    def clear(self) -> None:
        """For a finished run."""
        self._move_damaged_aside()
        remove(self._path)
        if self._mirror:
            self._mirror.push(_FOLDER)
            self._mirror.release()

    def _move_damaged_aside(self) -> None:
        while self._damaged:
            path = self._damaged.pop()
            self._aside.mkdir(exist_ok=True)
            path.rename(Path(tempfile.mkdtemp(prefix=f"{path.name}-", dir=self._aside)) / path.name)
        if self._mirror:
            self._mirror.push(self._aside.name, _FOLDER)
