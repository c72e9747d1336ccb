"""Tables on the host: sparse counts of (key, answer)."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.data.arrays import Csr, ragged_range
from casejax.data.keys import LONGEST_ACRONYM, letters_key, parts_of
from casejax.data.vocabulary import RELATED, UNKNOWN, Vocabulary
from casejax.sources.records import PairCounts

_ANSWER_BITS = 20
_COOCCURRING = "entities", "topics", "words", "telling"
"""The kinds of keys under which the gated model counts co-occurrence."""


class Counts(NamedTuple):
    """A table. Row r belongs to `keys[r]`; row 0, for key 0, is empty."""

    keys: np.ndarray
    answers: Csr
    counts: np.ndarray
    """One for each of `answers.items`."""


def count(chunks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray | None]]) -> Counts:
    """Adds up chunks of (keys, answers, amounts or None for ones). Memory follows the number of different pairs."""
    sums: list[tuple[np.ndarray, np.ndarray]] = [(np.zeros(0, np.int64), np.zeros(0, np.float32))]
    for keys, answers, amounts in chunks:
        cells = keys.astype(np.int64) << _ANSWER_BITS | answers
        sums.append(np.unique(cells, return_counts=True) if amounts is None else (cells, amounts))
        if sum(len(cells) for cells, _ in sums[1:]) > len(sums[0][0]) // 2:
            sums = [_merged(sums)]
    cells, counts = _merged(sums)
    keys = cells >> _ANSWER_BITS
    starts = np.diff(keys, prepend=0).nonzero()[0]
    answers = (cells & 2**_ANSWER_BITS - 1).astype(np.int32)
    return Counts(np.append(0, keys[starts]), Csr(np.concatenate([[0], starts, [len(cells)]]), answers), counts)


def added(tables: Iterable[Counts]) -> Counts:
    return count((np.repeat(table.keys, table.answers.lengths), table.answers.items, table.counts) for table in tables)


def _merged(sums: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    cells = np.concatenate([cells for cells, _ in sums])
    order = cells.argsort(kind="stable")
    cells, amounts = cells[order], np.concatenate([amounts for _, amounts in sums], dtype=np.float32)[order]
    firsts = np.diff(cells, prepend=-1).nonzero()[0]
    return cells[firsts], np.add.reduceat(amounts, firsts)


def counted_keys(kind: str, keys: np.ndarray, answer_words: np.ndarray) -> np.ndarray:
    """The keys under which clozes are counted; zero is none.

    The paper's table counts a tag with itself. The gated model's do not: a spelling channel says that an answer is a
    tag, and has a gate of its own.
    """
    if kind == "context":
        return keys * (keys != UNKNOWN)
    if kind in _COOCCURRING:
        return keys * (keys != UNKNOWN) * (keys != answer_words[:, None])
    return keys


def outside_counts(tables: Iterable[PairCounts], vocabulary: Vocabulary, with_diagonal: bool) -> Counts:
    """The sum of the user's tables, by word and answer. The diagonal is where a tag is counted with itself."""

    def pairs(table: PairCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        words = vocabulary.number([vocabulary.lexicon.entity(name) for name in table.names])[0]
        contexts, answer_words = words[table.contexts], words[table.answers]
        answers = vocabulary.answer_of.take(answer_words, mode="clip")
        kept = (answers >= 0) & (table.counts > 0) & (contexts > 0) & (contexts < len(vocabulary.words))
        if not with_diagonal:
            kept &= contexts != answer_words
        return contexts[kept], answers[kept], table.counts[kept]

    return count(map(pairs, tables))


def most_related(tables: Iterable[Counts], vocabulary: Vocabulary) -> np.ndarray:
    """[words, RELATED]: the answers counted most often with each word, as words."""
    total = added(tables)
    rows, places = ragged_range(total.answers.lengths)
    answers, best = total.answers.items[np.lexsort((-total.counts, rows))], places < RELATED
    related = np.zeros((len(vocabulary.words), RELATED), np.int32)
    related[total.keys[rows[best]], places[best]] = vocabulary.answer_words[answers[best]]
    return related


_SPELLING_KEYS: dict[str, Callable[[str, Vocabulary], Iterable[int]]] = {
    "same": lambda name, vocabulary: [vocabulary.numbers[name]],
    "part": lambda name, vocabulary: {vocabulary.numbers.get(part, 0) for part in parts_of(name, vocabulary)},
    "letters": lambda name, vocabulary: [letters_key(name)] if len(name) <= LONGEST_ACRONYM else [],
}
"""For each table of spelling, the keys under which an answer is found."""


def spelling_counts(kind: str, vocabulary: Vocabulary) -> Counts:
    names = [vocabulary.words[word] for word in vocabulary.answer_words]
    pairs = [
        (key, answer) for answer, name in enumerate(names) for key in _SPELLING_KEYS[kind](name, vocabulary) if key
    ]
    keys, answers = np.array(pairs, np.int64).reshape(-1, 2).T
    return count([(keys, answers, None)])


def save_counts(path: Path, table: Counts) -> None:
    np.savez(path, keys=table.keys, starts=table.answers.starts, answers=table.answers.items, counts=table.counts)


def load_counts(path: Path) -> Counts:
    with path.open("rb") as file, np.load(file) as arrays:
        return Counts(arrays["keys"], Csr(arrays["starts"], arrays["answers"]), arrays["counts"])
