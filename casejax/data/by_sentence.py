"""What batching needs to know of the prepared sentences. A sentence is given by its number, and holds some clozes."""

from typing import TYPE_CHECKING

import numpy as np

from casejax.data.arrays import ragged_range

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


def token_counts(prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
    firsts = prepared.sentence_clozes[sentences]
    return prepared.clozes.before[firsts] + prepared.clozes.after[firsts] + 1


def segment_lengths(prepared: "Prepared") -> np.ndarray:
    """[2, sentences]: the words that a BiRNN reads forward, up to the last blank, and backward, to the first."""
    firsts, lasts = prepared.sentence_clozes[:-1], prepared.sentence_clozes[1:] - 1
    return np.stack([prepared.clozes.before[lasts], prepared.clozes.after[firsts]])


def clozes_in(prepared: "Prepared", sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their clozes, and the place of each one's sentence in `sentences`."""
    owners, positions = ragged_range(prepared.cloze_counts[sentences])
    return prepared.sentence_clozes[sentences][owners] + positions, owners


def largest_group(prepared: "Prepared", sentences: np.ndarray) -> int:
    """At least as many clozes as are left out of the counts with any cloze of these sentences."""
    of_posts, of_questions = prepared.largest_groups
    first, last = prepared.sentence_clozes[[sentences.min(), sentences.max()]]
    posts = prepared.size("posts")
    return max(of_posts if first < posts else 1, of_questions if last >= posts else 1)
