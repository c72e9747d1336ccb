"""`run.json`, in every format that has been released."""

from typing import Any

import msgspec

from casejax.config import Config
from casejax.model.gated import Constants
from casejax.model.sparse import Channel

FORMAT = 2
TRAINING_VERSION = 1
"""Raise it whenever batches or the optimiser's state change, so that older checkpoints are not carried on from."""


class SizesAtTraining(msgspec.Struct, frozen=True):
    """How much of an updated run comes from its training."""

    words: int
    answers: int
    clozes: int
    corpus_size: int


class Description(msgspec.Struct, frozen=True):
    format: int
    """That in which the run was saved."""
    config: Config
    constants: Constants
    custom: tuple[str, ...]
    """What `load` must be given: "cell", "prior", both or neither."""
    data_checksum: str
    channels: tuple[Channel, ...]
    commonest: dict[str, str]
    """The commonest training answer of "posts" and of "questions"."""
    mentions: list[int]
    """Each answer's training clozes."""
    tag_uses: dict[str, int]
    """Each tag's training posts."""
    files: dict[str, str]
    """The manifest: the SHA-256 of each of the run's files, by its path. Format 1 has none."""
    trained: SizesAtTraining | None = None
    """None until the first update."""
    training_version: int = 0


def migrate(saved: dict[str, Any]) -> Description:
    """From the JSON of any format up to `FORMAT`. The folder itself is never rewritten."""
    if saved["format"] == 1:
        # These were in the code then. They are spelt out, so that they stay when the defaults change.
        constants = {
            "smoothing": 3.0,
            "sharpness": 50.0,
            "rarity_power": 0.4,
            "rarity_by_table": False,
            "gate_slope": 0.01,
            "pretrained_share": 0.6,
        }
        saved = saved | {"constants": constants, "custom": [], "files": {}}
        saved["config"]["model"] |= {"prior_floor": 1e-4, "prior_table": "posts"}
    return msgspec.convert(saved, Description)
