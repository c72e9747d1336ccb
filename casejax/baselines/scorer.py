"""What the systems that score on the host share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from casejax.data.clozes import Context
from casejax.data.feeds import Feed, Shard
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.part import Part
from casejax.errors import InputError
from casejax.model.given import Given, Scores

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


class Scorer(Feed):
    def logits(self, context: Context) -> np.ndarray:
        """[Q, A], all finite."""
        raise NotImplementedError

    def ask(self, context: Context, length: int) -> Scores:
        logits: Any = self.logits(context).astype(np.float32)
        return Scores(logits)

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Any]:
        raise InputError("this system has no weights to train: leave train.finetune_epochs at 0")

    def part(self, vocabulary: Vocabulary) -> Part:
        return Part(lambda key: Given(len(vocabulary.answers)), self, reads_words=False)


def post_tokens(prepared: "Prepared") -> tuple[np.ndarray, np.ndarray]:
    """The tokens of the training posts, without the questions that follow them, and the sentences' lengths."""
    lengths = prepared.array("sentence_lengths").astype(np.int64)
    return prepared.array("tokens")[: lengths.sum()], lengths
