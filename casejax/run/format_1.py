"""Format 1 has no manifest, so its files are checked against one another, as far as they can be."""

import zlib
from pathlib import Path

import numpy as np

from casejax.data.counts import Counts
from casejax.data.vocabulary import Vocabulary
from casejax.run.description import Description

_OF_ANOTHER_RUN = "it does not go with run.json"


def check_vocabulary(vocabulary: Vocabulary, description: Description) -> None:
    has_answers = len(vocabulary.answers) == len(description.mentions)
    has_answers &= set(description.commonest.values()) <= set(vocabulary.answers)
    if not (has_answers and description.tag_uses.keys() <= vocabulary.numbers.keys()):
        raise ValueError(_OF_ANOTHER_RUN)


def check_table(name: str, table: Counts, description: Description) -> None:
    answers, mentions = table.answers.items, np.array(description.mentions)
    if answers.max(initial=0) >= len(mentions):
        raise ValueError(_OF_ANOTHER_RUN)
    if name.startswith(("posts.", "questions.")) and (table.counts > mentions[answers] * 2).any():
        raise ValueError(_OF_ANOTHER_RUN)


def migrate_weights(arrays: dict[str, np.ndarray], folder: Path) -> dict[str, np.ndarray]:
    """Checks them against their own list of CRCs. A gated model with no encoder had no b then: it is zero."""
    crcs = "".join(f"{name} {zlib.crc32(np.ascontiguousarray(arrays[name]).data):08x}\n" for name in sorted(arrays))
    if (folder / "checksums.txt").read_text() != crcs:
        raise ValueError("its arrays do not match their checksums")
    if "kind_bias" in arrays and "output:bias" not in arrays:
        return arrays | {"output:bias": np.zeros_like(arrays["kind_bias"][0])}
    return arrays
