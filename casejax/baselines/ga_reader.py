"""The Gated-Attention reader: search, then `GatedAttention` over what was found."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from casejax.baselines.gated_attention import GatedAttention, Reading
from casejax.baselines.search import Found, Search, SearchCollator
from casejax.data.clozes import Context, context_of
from casejax.data.vocabulary import SPECIAL, UNKNOWN
from casejax.encoders.base import Encoder, Shard, TrainingCollator
from casejax.encoders.bigru import init_birnn, sides_of
from casejax.support.progress import log, progress
from casejax.text.blank import BLANK

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

QUESTION_WORDS = 16
"""The words of the question that are read on each side of its blank."""
DOCUMENT_WORDS = 160
"""The words of the documents that are read, unless `model.documents` asks for more."""
_WORDS_PER_DOCUMENT = {"short": 24, "long": 128}
_LONGEST = 2048
_CHUNK = 2048


class GatedAttentionReader(SearchCollator, Encoder):
    settings = Encoder.settings | {"documents", "cell"}
    batch_size = 128
    in_first_stage = False
    gives_logits = True
    steps_per_dispatch = 8

    @property
    def most_words(self) -> int:
        return min(self.model.documents * _WORDS_PER_DOCUMENT[self.size], _LONGEST) or DOCUMENT_WORDS

    def is_served(self, search: Search, sides: np.ndarray, found: Found, answer: int) -> bool:
        return search.vocabulary.answer_words[answer] in found.words[:DOCUMENT_WORDS]

    def init(self, key: jax.Array) -> GatedAttention:
        word_size, units = self.model.word_size, self.model.units
        # The last document layer also reads whether each word is in the question.
        sizes = [word_size, 2 * units, 2 * units + 1, word_size, word_size, word_size]
        keys = jax.random.split(key, len(sizes))
        layers = tuple(init_birnn(key, self.init_cell, size, units) for key, size in zip(keys, sizes, strict=True))
        return GatedAttention(layers[:3], layers[3:], len(self.vocabulary.answers))

    def _document_words(self, context: Context) -> np.ndarray:
        words = np.zeros((len(context.sides), self.most_words), np.int32)
        for row, found in zip(words, self.found(context), strict=True):
            row[: len(found.words)] = found.words
        return words

    def collate(self, context: Context, length: int) -> Reading:
        return _reading(context, self._document_words(context))

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        """Only questions whose documents hold the answer are read: the rest have no gradient.

        Posts are never read, since each would find itself.
        """
        clozes, vocabulary = prepared.clozes, prepared.vocabulary
        first, stop = prepared.summary.clozes["questions"]
        useful, documents = [], []
        with progress("searching", stop - first, "questions") as advance:
            for start in range(first, stop, _CHUNK):
                chunk = np.arange(start, min(start + _CHUNK, stop))
                words = self._document_words(context_of(clozes, chunk, vocabulary))
                holds = (words == clozes.tokens[clozes.blanks[chunk], None]).any(1)
                useful.append(chunk[holds])
                documents.append(words[holds])
                advance(len(chunk))
        kept, is_useful = np.concatenate(useful), np.zeros(len(clozes.blanks), bool)
        is_useful[kept] = True
        log.info("the documents hold the answer for %d of %d training questions", len(kept), stop - first)
        # The last row is empty, for the clozes that are not read.
        table = np.concatenate([*documents, np.zeros((1, self.most_words), np.int32)])
        by_sentence = np.append(np.diff(np.append(0, is_useful.cumsum())[prepared.sentence_clozes]), 0)
        capacity = max(int(by_sentence[shards].sum(-1).max()), 1)

        def rows(prepared: "Prepared", chosen: np.ndarray) -> Reading:
            words = table[np.where(is_useful[chosen], kept.searchsorted(chosen), -1)]
            return _reading(context_of(prepared.clozes, chosen, vocabulary), words)

        def pack(reading: Reading, shard: Shard) -> Reading:
            is_read = shard.is_real & (reading.answers >= 0).any(1)
            (read,) = jnp.nonzero(is_read, size=capacity)
            places = jnp.where(is_read, jnp.cumsum(is_read) - 1, capacity)
            return jax.tree.map(lambda rows: rows[read], reading)._replace(rows=places)

        return TrainingCollator(rows, pack)


def _reading(context: Context, words: np.ndarray) -> Reading:
    vocabulary, sides = context.vocabulary, sides_of(context, QUESTION_WORDS).tokens
    question = np.hstack([sides[:, 0, ::-1], np.full((len(sides), 1), SPECIAL.index(BLANK), np.int32), sides[:, 1]])
    owners = np.arange(len(words))[:, None] << 32
    in_question = np.isin(owners + words, owners[..., None] + context.sides) & (words > UNKNOWN)
    return Reading((vocabulary.vector_rows(words), question), vocabulary.answer_of[words], in_question)
