"""N-gram language models of the posts, with interpolated Kneser-Ney smoothing."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casejax.config import Config
from casejax.data.arrays import Csr, find_rows, ragged_range
from casejax.data.clozes import Context
from casejax.data.vocabulary import UNKNOWN
from casejax.encoders.base import Collator
from casejax.model.kinds import Kind

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_DISCOUNT_BOUNDS = 0.1, 0.9


class Level(NamedTuple):
    """The histories of one length: P(answer | history) = share + backoff * P(answer | a history one word shorter).

    One that no candidate follows would scale all candidates alike, so it is left out. Row 0 is any such history.
    """

    keys: np.ndarray
    answers: Csr
    shares: np.ndarray
    backoffs: np.ndarray
    names: np.ndarray
    """What stands for each history in the keys of those one word longer."""


def _key(shorter: np.ndarray, word: np.ndarray, words: int) -> np.ndarray:
    return shorter.astype(np.int64) * words + word + 1


def estimate(tokens: np.ndarray, lengths: np.ndarray, order: int, answer_of: np.ndarray) -> list[Level]:
    """A level for each length of history, from none up. Word 0 is the start of a sentence."""
    words, positions = len(answer_of), ragged_range(lengths)[1].astype(np.int32)
    keys, histories = [np.ones(1, np.int64)], [np.zeros(len(tokens), np.int32)]
    for length in range(1, order):
        places = (positions >= length - 1).nonzero()[0]
        oldest = tokens.take(places - length, mode="clip") * (positions[places] >= length)
        distinct, names = np.unique(_key(histories[-1][places], oldest, words), return_inverse=True)
        keys.append(distinct)
        histories.append(np.zeros(len(tokens), np.int32))
        histories[-1][places] = names

    levels, counted = [], positions >= order - 2
    for length in reversed(range(order)):
        places = counted.nonzero()[0]
        grams = histories[length][places].astype(np.int64) * words + tokens[places]
        grams, firsts, counts = np.unique(grams, return_index=True, return_counts=True)
        levels.append(_level(keys[length], grams // words, answer_of[grams % words], counts))
        # A shorter n-gram counts once for each word seen before it, or every time if it opens its sentence.
        counted = positions == length - 2
        counted[places[firsts]] = True
    return levels[::-1]


def _level(keys: np.ndarray, histories: np.ndarray, answers: np.ndarray, counts: np.ndarray) -> Level:
    once, twice = (counts == 1).sum(), (counts == 2).sum()
    discount = np.clip(once / max(once + 2 * twice, 1), *_DISCOUNT_BOUNDS)
    totals, followers = np.bincount(histories, counts), np.bincount(histories)
    histories, counts, answers = (array[answers >= 0] for array in (histories, counts, answers))
    names, starts = np.unique(histories, return_index=True)
    return Level(
        keys=np.append(0, keys[names]),
        answers=Csr(np.concatenate([[0], starts, [len(answers)]]), answers),
        shares=((counts - discount) / totals[histories]).astype(np.float32),
        backoffs=np.append(1, discount * followers[names] / totals[names]).astype(np.float32),
        names=np.append(-1, names),
    )


@dataclasses.dataclass(eq=False, kw_only=True)
class NgramModel(Collator):
    order: int
    levels: list[Level] = dataclasses.field(default_factory=list)

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        sentences = prepared.post_sentences()[0]
        levels = estimate(sentences.items, sentences.lengths, self.order, self.vocabulary.answer_of)
        for length, level in enumerate(levels):
            arrays: dict[str, Any] = level._asdict() | {"starts": level.answers.starts, "answers": level.answers.items}
            np.savez(folder / f"histories-{length}.npz", **arrays)

    def read_files(self, folder: Path) -> None:
        self.levels = []
        for length in range(self.order):
            with np.load(folder / f"histories-{length}.npz") as file:
                arrays = dict(file)
            self.levels.append(Level(answers=Csr(arrays.pop("starts"), arrays.pop("answers")), **arrays))

    def collate(self, context: Context, length: int) -> np.ndarray:
        """The logits."""
        vocabulary, left = context.vocabulary, context.sides[:, 0]
        # No post has a question's lead, so the sentence starts after it.
        own = (left > 0).sum(1) - 2 * ((context.kinds != Kind.POST) & (context.tags[:, 0] > 0))
        left = np.where(left < len(vocabulary.words), left, UNKNOWN) * (np.arange(left.shape[1]) < own[:, None])
        probabilities = np.full((len(left), len(vocabulary.answers)), 1 / len(vocabulary.words), np.float32)
        keys = np.ones(len(left), np.int64)
        for history, level in enumerate(self.levels):
            rows = find_rows(level.keys, keys)
            cells, questions = level.answers.cells(rows)
            probabilities *= level.backoffs[rows, None]
            probabilities[questions, level.answers.items[cells]] += level.shares[cells]
            if history + 1 < len(self.levels):
                keys = _key(level.names[rows], left[:, history], len(vocabulary.answer_of))
        return np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
