"""Training metrics, as JSON Lines and for TensorBoard."""

import contextlib
import json
from pathlib import Path
from typing import Any

from casejax.support.files import atomic_write, remove

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The records of a run. A crash can leave the last line unfinished; that one is left out."""
    path = folder / METRICS
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Metrics(contextlib.AbstractContextManager):
    """Writes nothing if `folder` is None, as on every host but the first."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._board: Any = None

    def rewind(self, step: int) -> None:
        """Forgets the records after `step`, which a resumed run will write again."""
        if self.folder:
            from tensorboardX import SummaryWriter

            records = [record for record in read_metrics(self.folder) if record["step"] <= step]
            with atomic_write(self.folder / METRICS) as draft:
                draft.write_text("".join(f"{json.dumps(record)}\n" for record in records))
            remove(self.folder / TENSORBOARD)
            self._board = SummaryWriter(str(self.folder / TENSORBOARD), flush_secs=10)
            for record in records:
                self._plot(**record)

    def write(self, stage: str, step: int, values: dict[str, float]) -> None:
        if self.folder:
            with (self.folder / METRICS).open("a") as file:
                print(json.dumps({"stage": stage, "step": step, **values}), file=file)
            self._plot(stage, step, **values)

    def _plot(self, stage: str, step: int, **values: float) -> None:
        for name, value in values.items():
            self._board.add_scalar(f"{stage}/{name}", value, step)

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()
