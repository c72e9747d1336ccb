"""The search index: the training posts as documents, with their BM25 weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from casejax.data.arrays import Csr, ragged_range
from casejax.data.vocabulary import SPECIAL, Vocabulary
from casejax.text.everyday import FUNCTION_WORDS

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

Size = Literal["short", "long"]
"""A short document is a sentence, and a long one a whole post."""

K1, B = 1.2, 0.75
MOST_POSTINGS = 300


def content_words(vocabulary: Vocabulary) -> np.ndarray:
    """By word: whether it is neither punctuation nor a function word."""
    skipped = FUNCTION_WORDS | {*SPECIAL}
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


def write_index(prepared: "Prepared", size: Size, folder: Path) -> None:
    (tokens, lengths), posts = prepared.post_tokens(), prepared.array("sentence_posts")
    if size == "long":
        posts, owners = np.unique(posts, return_inverse=True)
        lengths = np.bincount(owners, lengths).astype(np.int64)
    documents, is_content = Csr.of(lengths, tokens), content_words(prepared.vocabulary)
    weights = bm25_weights(documents, is_content)
    documents.save(folder, "documents")
    np.save(folder / "weights.npy", weights)
    np.save(folder / "content.npy", is_content)
    np.save(folder / "mentions.npy", np.array(prepared.summary.mentions))

    tags = prepared.array("post_tags")[posts]
    tagged, slots = tags.nonzero()
    tags = tags[tagged, slots]
    Csr.of(np.bincount(tags, minlength=len(is_content)), tagged[tags.argsort(kind="stable")]).save(folder, "tagged")

    places = weights.nonzero()[0]
    places = places[np.lexsort((-weights[places], tokens[places]))]
    holders = np.bincount(tokens[places], minlength=len(is_content))
    best = documents.starts.searchsorted(places[ragged_range(holders)[1] < MOST_POSTINGS], side="right") - 1
    Csr.of(np.minimum(holders, MOST_POSTINGS), best).save(folder, "postings")
