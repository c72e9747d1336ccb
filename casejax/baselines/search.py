"""The search stage of search and read."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from casejax.baselines.contexts import fingerprints, write_contexts
from casejax.config import Config
from casejax.data.arrays import Csr, mapped
from casejax.data.clozes import Context, to_context
from casejax.data.keys import keys_of
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.base import Collator
from casejax.search.index import Index, Size, documents_of, write_index
from casejax.support.progress import log

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

CHOICES = (1, 2, 3, 5, 10, 20, 50, 100)
"""The numbers of documents that are tried on dev."""
_DOCUMENTS_WITHOUT_DEV = 20
_RARE_QUERY_WORDS = 3


class Found(NamedTuple):
    """One question's documents, end to end and best first."""

    words: np.ndarray
    ranks: np.ndarray
    """Each word's document, from 0."""
    pool: np.ndarray
    """The documents of the index that were searched."""

    def first(self, documents: int, length: int | None = None) -> Found:
        stop = self.ranks[:length].searchsorted(documents)
        return Found(self.words[:stop], self.ranks[:stop], self.pool)


class Search(Index):
    def __init__(self, vocabulary: Vocabulary, folder: Path) -> None:
        super().__init__(folder)
        self.vocabulary = vocabulary
        self.contexts, self.released = Csr.load(folder, "contexts"), Csr.load(folder, "released")
        self.mentions, self.fingerprints = mapped(folder, "mentions"), mapped(folder, "fingerprints")
        self._rarity = np.append(vocabulary.stored.rarity, 0) * self.is_content * (self.postings.lengths > 0)

    def find(self, context: Context, count: int) -> Iterator[Found]:
        """The best `count` documents for each question: the release's if it has this question, else BM25's."""
        unknown = len(self.vocabulary.words)
        names = np.minimum(np.hstack([context.tags[:, :1], keys_of(context, "parts")]), unknown)
        keys = fingerprints(context) if len(self.fingerprints) else np.zeros(len(names), "<u8")
        in_query = np.zeros(unknown + 1, bool)
        for sides, name, key in zip(np.minimum(context.sides, unknown), names, keys, strict=True):
            words = sides[sides > 0]
            pool, row = self._pool(name, words), self.fingerprints.searchsorted(key)
            if key in self.fingerprints[row : row + 1]:
                source, best = self.contexts, self.released.row(int(row))[:count]
            else:
                query = np.append(name, words)
                in_query[query] = True
                source, best = self.documents, pool[np.argsort(-self.scores(pool, in_query), kind="stable")[:count]]
                in_query[query] = False
            cells, ranks = source.cells(best)
            yield Found(source.items[cells], ranks, pool)

    def _pool(self, name: np.ndarray, words: np.ndarray) -> np.ndarray:
        """The documents tagged with the head; failing that, those that mention it, its parts or the rarest words."""
        if len(tagged := self.tagged.row(name[0])):
            return tagged
        rarest = self.vocabulary.by_rarity[np.unique(self._rarity[words])[-_RARE_QUERY_WORDS:]]
        return np.unique(self.postings.items[self.postings.cells(np.append(name, rarest))[0]])


@dataclasses.dataclass(eq=False, kw_only=True)
class SearchCollator(Collator):
    """The search stage, on which each reader is built."""

    holds_sentences = True

    size: Size
    search: Search = dataclasses.field(init=False)
    documents: int = dataclasses.field(init=False)
    """How many are read for each question."""

    @property
    def most_words(self) -> int | None:
        """How much of those documents is read."""
        return None

    def is_served(self, search: Search, sides: np.ndarray, found: Found, answer: int) -> bool:
        """Whether these documents are good ones for a question, given as its two sides, with this answer."""
        raise NotImplementedError

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        """The index, and the number of documents: `model.documents`, or the fewest that do best on dev."""
        documents, posts = documents_of(prepared, self.size)
        write_index(documents, prepared.array("post_tags")[posts], self.vocabulary, folder)
        np.save(folder / "mentions.npy", np.array(prepared.summary.mentions))
        write_contexts(config.data, prepared, self.size, folder)
        np.save(folder / "count.npy", self.model.documents or self._tune(Search(self.vocabulary, folder), prepared))

    def read_files(self, folder: Path) -> None:
        self.search, self.documents = Search(self.vocabulary, folder), int(np.load(folder / "count.npy"))

    def _tune(self, search: Search, prepared: "Prepared") -> int:
        as_posts = not prepared.questions["dev"]
        if not (questions := prepared.questions["dev-posts" if as_posts else "dev"]):
            return _DOCUMENTS_WITHOUT_DEV
        context, served = to_context(questions, self.vocabulary, as_posts), np.zeros(len(CHOICES))
        for question, sides, found in zip(questions, context.sides, search.find(context, CHOICES[-1]), strict=True):
            if (answer := self.vocabulary.answer(question.answer)) >= 0:
                served += [self.is_served(search, sides, found.first(count), answer) for count in CHOICES]
        log.info("reading %d documents a question, which does best on dev", CHOICES[served.argmax()])
        return CHOICES[served.argmax()]

    def found(self, context: Context) -> Iterator[Found]:
        return (found.first(self.documents, self.most_words) for found in self.search.find(context, self.documents))

    def survival(self, context: Context, answers: np.ndarray) -> dict[str, np.ndarray]:
        """Whether each right answer, a place in `vocabulary.answers` or -1, is still there after each stage."""
        documents, words = self.search.documents, context.vocabulary.answer_words[answers]
        pooled, retrieved = np.zeros((2, len(answers)), bool)
        for place, found in enumerate(self.found(context)):
            if answers[place] >= 0:
                # The release's contexts were drawn from the corpus under the tag, even where ours lacks them.
                retrieved[place] = words[place] in found.words
                pooled[place] = retrieved[place] or words[place] in documents.items[documents.cells(found.pool)[0]]
        in_corpus = pooled | ((answers >= 0) & (self.search.mentions[answers] > 0))
        return {"in the corpus": in_corpus, "under the tag": pooled, "retrieved": retrieved}
