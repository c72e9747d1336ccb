"""The documents that the QUASAR-S release retrieved for its questions."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from casejax.config import DataConfig
from casejax.data.arrays import Csr
from casejax.data.clozes import Context, to_context
from casejax.data.holdout import ScoredQuestions
from casejax.data.vocabulary import UNKNOWN
from casejax.errors import InputError
from casejax.search.index import Size
from casejax.sources.records import Question
from casejax.support.progress import log

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_CONTEXTS_PER_CHECK = 20_000


def fingerprints(context: Context) -> np.ndarray:
    """A hash of each question's head and words. Its uid would name its answer, so contexts are found by this."""
    sides, heads = (
        np.where(x < len(context.vocabulary.words), x, UNKNOWN).astype("<i4") for x in (context.sides, context.tags)
    )
    texts = (
        np.concatenate([head[:1], left[left > 0], left[:1] * 0, right[right > 0]])
        for head, (left, right) in zip(heads, sides, strict=True)
    )
    return np.frombuffer(b"".join(hashlib.blake2b(text.tobytes(), digest_size=8).digest() for text in texts), "<u8")


def _released(data: DataConfig, size: Size) -> Iterator[tuple[Question, list[str]]]:
    if not data.quasar:
        return
    # The readers are slow to import, and answering does not need them.
    from casejax.sources.prose import from_title
    from casejax.sources.quasar import read_contexts
    from casejax.sources.questions import read_questions, split_files

    release, asked = data.path(data.quasar), data.path(data.questions or data.quasar)
    for split, path in split_files(asked).items():
        try:
            rows = read_contexts(release, size, split)
        except InputError as error:
            log.info("%s, so the %s questions use BM25", error, split)
            continue
        # Uids can repeat. Both files are in one order.
        waiting: dict[str, deque[Question]] = defaultdict(deque)
        for question in read_questions(path, data.columns):
            waiting[question.uid].append(question)
        yield from ((waiting[uid].popleft(), [*map(from_title, texts)]) for uid, texts in rows if waiting[uid])


def write_contexts(data: DataConfig, prepared: "Prepared", size: Size, folder: Path) -> None:
    """Each distinct context once, and in the order of their fingerprints, the questions' lists of them.

    A context that repeats a dev or test question is left out.
    """
    vocabulary, nothing = prepared.vocabulary, np.zeros(0, np.int32)
    scored = ScoredQuestions(prepared.questions["dev"] + prepared.questions["test"], vocabulary.lexicon)
    numbers: dict[bytes, int] = {}
    documents: list[np.ndarray] = []
    is_copy: list[bool] = []
    unchecked: list[list[str]] = []

    def check() -> None:
        is_copy.extend(scored.copies_among(unchecked)[1].tolist())
        unchecked.clear()

    def number(text: str) -> int:
        digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()
        if digest not in numbers:
            numbers[digest] = len(documents)
            unchecked.append(vocabulary.lexicon.tokens(text))
            words = vocabulary.number(unchecked[-1])[0]
            documents.append(np.where(words < len(vocabulary.words), words, UNKNOWN))
            if len(unchecked) == _CONTEXTS_PER_CHECK:
                check()
        return numbers[digest]

    found = [(question, np.array([*map(number, texts)], np.int32)) for question, texts in _released(data, size)]
    check()
    is_kept = ~np.array(is_copy, bool)
    keys = fingerprints(to_context([question for question, _ in found], vocabulary)) if found else np.zeros(0, "<u8")
    keys, firsts = np.unique(keys, return_index=True)
    np.save(folder / "fingerprints.npy", keys)
    by_question = [found[first][1][is_kept[found[first][1]]] for first in firsts]
    for name, rows in ("contexts", documents), ("released", by_question):
        Csr.of(np.array([*map(len, rows)], np.int64), np.concatenate([nothing, *rows])).save(folder, name)
