"""Sources: the sentences of the training posts that best support an answer."""

import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from casejax.data.arrays import Csr, mapped
from casejax.data.vocabulary import Vocabulary
from casejax.search.index import Index, write_index
from casejax.text.blank import ANY_BLANK
from casejax.text.tokens import written_sentences

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_TAG_SCORE = 2.0
"""Added to BM25 for each of the question's tags that a sentence's post has: about as much as a common word."""
_QUESTION_FACTOR = 0.5
"""A sentence that asks something is less support than one that says it."""
_TRIED_FOR_EACH = 20
"""Many of the best sentences may repeat one another."""
_STEM_LETTERS, _MOST_TO_TOKENIZE = 4, 30


class Source(NamedTuple):
    text: str
    id: str
    """Its post's."""


class StoredPosts(NamedTuple):
    """The training posts, as tokens and as they were written."""

    sentences: Csr
    posts: np.ndarray
    """Each sentence's post."""
    tags: np.ndarray
    records: np.ndarray
    """Each post's id and text, in MessagePack, end to end."""
    record_sizes: np.ndarray

    @classmethod
    def of(cls, prepared: "Prepared") -> StoredPosts:
        by_post = map(prepared.array, ("post_tags", "post_records", "post_record_sizes"))
        return cls(*prepared.post_sentences(second_readings=True), *by_post)

    @classmethod
    def load(cls, folder: Path) -> StoredPosts:
        return cls(Csr.load(folder, "documents"), *(mapped(folder, name) for name in cls._fields[1:]))

    def followed_by(self, other: StoredPosts) -> StoredPosts:
        lengths = np.append(self.sentences.lengths, other.sentences.lengths)
        sentences = Csr.of(lengths, np.append(self.sentences.items, other.sentences.items))
        other = other._replace(posts=other.posts + len(self.tags))
        return StoredPosts(sentences, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def save(self, vocabulary: Vocabulary, folder: Path) -> None:
        write_index(self.sentences, self.tags[self.posts], vocabulary, folder)
        for name, array in zip(self._fields[1:], self[1:], strict=True):
            np.save(folder / f"{name}.npy", array)
        places = (vocabulary.answer_of[self.sentences.items] >= 0).nonzero()[0]
        answers = vocabulary.answer_of[self.sentences.items[places]]
        owners = self.sentences.starts.searchsorted(places, side="right") - 1
        counts = np.bincount(answers, minlength=len(vocabulary.answers))
        Csr.of(counts, owners[answers.argsort(kind="stable")]).save(folder, "mentioning")


class Sources:
    """Searches what `StoredPosts.save` wrote."""

    def __init__(self, vocabulary: Vocabulary, folder: Path) -> None:
        self._vocabulary, self._stored, self._index = vocabulary, StoredPosts.load(folder), Index(folder)
        self._mentioning = Csr.load(folder, "mentioning")
        self._record_ends = np.cumsum(self._stored.record_sizes)

    def best(self, text: str, tags: Sequence[str], answer: int, top_k: int) -> list[Source]:
        """Different sentences that mention `answer`, a place in the vocabulary's answers."""
        found: dict[str, Source] = {}
        for sentence in self._ranked(text, tags, answer, _TRIED_FOR_EACH * top_k):
            source = self._as_written(sentence, answer)
            found.setdefault(source.text.lower(), source)
            if len(found) == top_k:
                break
        return list(found.values())

    def _ranked(self, text: str, tags: Sequence[str], answer: int, most: int) -> list[int]:
        vocabulary, stored, pool = self._vocabulary, self._stored, self._mentioning.row(answer)
        names = [vocabulary.lexicon.entity(tag) for tag in tags]
        in_query, is_tag = (
            self._marked(names + vocabulary.lexicon.tokens(ANY_BLANK.sub(",", text))),
            self._marked(names),
        )
        in_query[vocabulary.answer_words[answer]] = False
        scores = self._index.scores(pool, in_query) + _TAG_SCORE * is_tag[stored.tags[stored.posts[pool]]].sum(1)
        asks = self._marked(["?"])[stored.sentences.items[stored.sentences.starts[pool + 1] - 1]]
        scores = np.where(asks, _QUESTION_FACTOR * scores, scores)
        return pool[np.argsort(-scores, kind="stable")[:most]].tolist()

    def _marked(self, tokens: list[str]) -> np.ndarray:
        numbers = self._vocabulary.numbers
        is_marked = np.zeros(len(numbers), bool)
        is_marked[[numbers[token] for token in tokens if token and token in numbers]] = True
        return is_marked

    def _as_written(self, sentence: int, answer: int) -> Source:
        """The index has only tokens, so this finds the sentence of the post that has most of them."""
        vocabulary, stored, post = self._vocabulary, self._stored, self._stored.posts[sentence]
        end = self._record_ends[post]
        post_id, text = msgspec.msgpack.decode(stored.records[end - stored.record_sizes[post] : end].tobytes())
        wanted = {vocabulary.words[word] for word in stored.sentences.row(sentence)}

        def likeness(written: str) -> tuple[bool, int, int]:
            tokens = set(vocabulary.lexicon.tokens(written))
            tokens.update(*(vocabulary.stored.phrases.get(token, ()) for token in list(tokens)))
            return vocabulary.words[vocabulary.answer_words[answer]] in tokens, len(tokens & wanted), -len(tokens)

        # Tokenizing all of a long post would be slow, so the beginnings of words choose a few sentences first.
        stems = {part[:_STEM_LETTERS] for word in wanted for part in word.split("-")}
        likeliest = heapq.nlargest(_MOST_TO_TOKENIZE, written_sentences(text), lambda each: _held(stems, each.lower()))
        return Source(max(likeliest, key=likeness).strip(), post_id)


def _held(stems: set[str], text: str) -> int:
    return sum(stem in text for stem in stems)
