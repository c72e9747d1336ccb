"""The Gated-Attention reader's feed and recipe."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from casejax.baselines.index import Size
from casejax.baselines.search import Found, Search, SearchFeed, gather_search, open_search
from casejax.config import Config, ModelConfig, Settings
from casejax.data.clozes import Context, context_of
from casejax.data.feeds import Shard, SweepFeed
from casejax.data.vocabulary import SPECIAL, UNKNOWN, Vocabulary
from casejax.encoders.part import EncoderKind, Part
from casejax.errors import InputError
from casejax.model.gated_attention import Reading, init_gated_attention
from casejax.support.progress import log, progress
from casejax.text.blank import BLANK
from casejax.training.recipes import Corpus

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

REACH = 16
"""The words of the question that are read on each side of its blank."""
LENGTH = 160
"""The words of the documents that are read, unless `model.documents` asks for more."""
_WORDS_PER_DOCUMENT = {"short": 24, "long": 128}
_LONGEST = 2048
_CHUNK = 2048


class ReaderFeed(SearchFeed):
    batch_size = 128
    length: int

    def documents(self, context: Context) -> np.ndarray:
        words = np.zeros((len(context.sides), self.length), np.int32)
        for row, found in zip(words, self.found(context), strict=True):
            row[: len(found.words)] = found.words
        return words

    def ask(self, context: Context, length: int) -> Reading:
        return _reading(context, self.documents(context))

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Reading]:
        """Only questions whose documents hold the answer are read: the rest have no gradient.

        Posts are never read, since each would find itself.
        """
        clozes, vocabulary = prepared.clozes, prepared.vocabulary
        first, stop = prepared.manifest.clozes["questions"]
        useful, documents = [], []
        with progress("searching", stop - first, "questions") as advance:
            for start in range(first, stop, _CHUNK):
                chunk = np.arange(start, min(start + _CHUNK, stop))
                words = self.documents(context_of(clozes, chunk, vocabulary))
                holds = (words == clozes.tokens[clozes.blanks[chunk], None]).any(1)
                useful.append(chunk[holds])
                documents.append(words[holds])
                advance(len(chunk))
        kept, is_useful = np.concatenate(useful), np.zeros(len(clozes.blanks), bool)
        is_useful[kept] = True
        log.info("the documents hold the answer for %d of %d training questions", len(kept), stop - first)
        # The last row is empty, for the padding.
        table = np.concatenate([*documents, np.zeros((1, self.length), np.int32)])
        by_sentence = np.append(np.diff(np.append(0, is_useful.cumsum())[prepared.sentence_clozes]), 0)
        capacity = max(int(by_sentence[shards].sum(-1).max()), 1)

        def lay_out(shard: Shard) -> Reading:
            read = np.unique(shard.clozes[is_useful[shard.clozes]])
            padding = 0, capacity - len(read)
            context = context_of(clozes, np.pad(read, padding), vocabulary)
            rows: Any = np.where(is_useful[shard.clozes], read.searchsorted(shard.clozes), capacity).astype(np.int32)
            words = table[np.pad(kept.searchsorted(read), padding, constant_values=-1)]
            return _reading(context, words)._replace(rows=rows)

        return lay_out


def _reading(context: Context, words: np.ndarray) -> Reading:
    vocabulary, sides = context.vocabulary, SweepFeed().ask(context, REACH).tokens
    question = np.hstack([sides[:, 0, ::-1], np.full((len(sides), 1), SPECIAL.index(BLANK), np.int32), sides[:, 1]])
    owners = np.arange(len(words))[:, None] << 32
    in_question = np.isin(owners + words, owners[..., None] + context.sides) & (words > UNKNOWN)
    arrays: Any = (vocabulary.vector_rows(words), question), vocabulary.answer_of[words], in_question
    return Reading(*arrays)


def _holds_answer(search: Search, sides: np.ndarray, found: Found, answer: int) -> bool:
    return search.vocabulary.answer_words[answer] in found.words[:LENGTH]


def gated_attention_reader(size: Size) -> EncoderKind:
    def gather(config: Config, prepared: "Prepared", folder: Path) -> None:
        if not prepared.size("questions"):
            raise InputError(
                f"{config.model.name} learns from questions, and this data has none to train on: "
                "set data.definitions or data.questions, or choose another model.name"
            )
        gather_search(config, prepared, size, folder, _holds_answer)

    def open_part(model: ModelConfig, vocabulary: Vocabulary, folder: Path) -> Part:
        length = min(model.documents * _WORDS_PER_DOCUMENT[size], _LONGEST) or LENGTH
        return Part(
            lambda key: init_gated_attention(key, model.word_size, model.units, len(vocabulary.answers)),
            ReaderFeed(*open_search(vocabulary, folder), length),
        )

    return EncoderKind(open_part, gather, reads_all_posts=False)


def reader_recipe(corpus: Corpus) -> Settings:
    """Half the original's units and few epochs, so that it trains in minutes on a CPU."""
    is_small = corpus.question_clozes < 10_000
    train = {"epochs": 0, "finetune_mix": 0, "schedule": "linear", "batch_size": 32 if is_small else 128}
    finetune = {"finetune_epochs": 6 if is_small else 2, "finetune_learning_rate": 3e-3, "finetune_dropout": 0.3}
    return {"model": {"units": 64}, "train": train | finetune}
