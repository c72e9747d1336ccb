"""The search index: the training posts as documents, with their BM25 weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from casejax.data.arrays import Csr, mapped, ragged_range
from casejax.data.vocabulary import SPECIAL, Vocabulary

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

type Size = Literal["short", "long"]
"""A short document is a sentence, and a long one a whole post."""

K1, B = 1.2, 0.75
MOST_POSTINGS = 300


def content_words(vocabulary: Vocabulary) -> np.ndarray:
    """By word: whether it is neither punctuation nor a function word."""
    skipped = vocabulary.function_words | {*SPECIAL}
    return np.array([word not in skipped and any(map(str.isalnum, word)) for word in vocabulary.words] + [False])


def bm25_weights(documents: Csr, is_content: np.ndarray) -> np.ndarray:
    """By token: what its word adds to its document's score. Only a word's first token in a document has it."""
    lengths = documents.lengths
    places = is_content[documents.items].nonzero()[0]
    pairs = np.repeat(np.arange(len(lengths)), lengths)[places] * len(is_content) + documents.items[places]
    pairs, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
    owners, words = np.divmod(pairs, len(is_content))
    holders = np.bincount(words)[words]
    idf = np.log1p((len(lengths) - holders + 0.5) / (holders + 0.5))
    relative_lengths = lengths[owners] * len(lengths) / max(lengths.sum(), 1)
    weights = np.zeros(len(documents.items), np.float32)
    weights[places[firsts]] = idf * counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_lengths))
    return weights


def documents_of(prepared: "Prepared", size: Size) -> tuple[Csr, np.ndarray]:
    """Their tokens, and each one's post."""
    sentences, posts = prepared.post_sentences()
    if size == "short":
        return sentences, posts
    posts, owners = np.unique(posts, return_inverse=True)
    return Csr.of(np.bincount(owners, sentences.lengths).astype(np.int64), sentences.items), posts


def write_index(documents: Csr, tags: np.ndarray, vocabulary: Vocabulary, folder: Path) -> None:
    """`tags` has a row for each document."""
    tokens, is_content = documents.items, content_words(vocabulary)
    weights = bm25_weights(documents, is_content)
    documents.save(folder, "documents")
    np.save(folder / "weights.npy", weights)
    np.save(folder / "content.npy", is_content)

    tagged, slots = tags.nonzero()
    tags = tags[tagged, slots]
    Csr.of(np.bincount(tags, minlength=len(is_content)), tagged[tags.argsort(kind="stable")]).save(folder, "tagged")

    places = weights.nonzero()[0]
    places = places[np.lexsort((-weights[places], tokens[places]))]
    holders = np.bincount(tokens[places], minlength=len(is_content))
    best = documents.starts.searchsorted(places[ragged_range(holders)[1] < MOST_POSTINGS], side="right") - 1
    Csr.of(np.minimum(holders, MOST_POSTINGS), best).save(folder, "postings")


class Index:
    """What `write_index` wrote."""

    def __init__(self, folder: Path) -> None:
        self.documents = Csr.load(folder, "documents")
        self.tagged = Csr.load(folder, "tagged")
        """By tag: the documents that have it, in order."""
        self.postings = Csr.load(folder, "postings")
        """By word: the documents in which it weighs most."""
        self.weights, self.is_content = mapped(folder, "weights"), mapped(folder, "content")

    def scores(self, pool: np.ndarray, in_query: np.ndarray) -> np.ndarray:
        """BM25 of the documents `pool`, for the words that `in_query` marks."""
        cells, owners = self.documents.cells(pool)
        hits = in_query[self.documents.items[cells]].nonzero()[0]
        return np.bincount(owners[hits], self.weights[cells[hits]], len(pool))
