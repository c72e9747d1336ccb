"""The other neural cloze models: those with tag vectors, the BiGRU with prepended tags, and the window."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from casejax.config import Config, ModelConfig
from casejax.data.clozes import Context
from casejax.data.feeds import Feed, SweepFeed
from casejax.data.tag_feeds import ConditionedFeed, PrependedFeed, TagSetFeed
from casejax.data.vocabulary import UNKNOWN, Vocabulary
from casejax.encoders.part import EncoderKind, Part, simple
from casejax.model.batch import Sides
from casejax.model.encoders import init_bigru
from casejax.model.fusion import Params
from casejax.model.gru import init_gru
from casejax.model.tag_encoders import AverageEmbedding, ConditionedBiGRU, SetEncoder, TagEncoder
from casejax.model.window import REACH, init_window

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

MOST_TAGS = 20_000
"""Adam visits the whole table of tag vectors at every step, so only the commonest tags have one."""
_SCALE = 0.4


def _with_tag_vectors(
    kind: type[TagEncoder],
    init: Callable[[jax.Array, ModelConfig], tuple],
    feed: Callable[[np.ndarray], Feed],
    keys: str,
) -> EncoderKind:
    """The table has a row for each of the training clozes' `keys`. `init` gives the encoder's other weights."""

    def gather(config: Config, prepared: "Prepared", folder: Path) -> None:
        uses = np.bincount(prepared.keys([keys])[keys].ravel())
        uses[: UNKNOWN + 1] = 0
        commonest = np.argsort(-uses, kind="stable")[:MOST_TAGS]
        np.save(folder / "tags.npy", np.append(0, np.sort(commonest[uses[commonest] > 0])))

    def open_part(model: ModelConfig, vocabulary: Vocabulary, folder: Path) -> Part:
        listed = np.load(folder / "tags.npy")

        def random(key: jax.Array) -> TagEncoder:
            table_key, key = jax.random.split(key)
            return kind(_SCALE * jax.random.normal(table_key, (len(listed), model.word_size)), *init(key, model))

        def from_word_vectors(params: Params) -> Params:
            has_vector = listed < len(params.words)
            for encoder in params.encoders.values():
                if isinstance(encoder, kind):
                    table: Any = encoder.table
                    table[has_vector] = params.words[listed[has_vector]]
            return params

        return Part(random, feed(listed), from_word_vectors)

    return EncoderKind(open_part, gather)


class WindowFeed(Feed):
    def ask(self, context: Context, length: int) -> Sides:
        return SweepFeed().ask(context, REACH)


def prepended(most: int) -> EncoderKind:
    return simple(lambda key, model: init_bigru(key, model.word_size, model.units), PrependedFeed(most))


WINDOW = simple(lambda key, model: init_window(key, model.word_size, 2 * model.units), WindowFeed())
AVERAGE = _with_tag_vectors(AverageEmbedding, lambda key, model: (), TagSetFeed, "context")
SET = _with_tag_vectors(
    SetEncoder, lambda key, model: (init_gru(key, 2 * model.word_size, model.word_size),), TagSetFeed, "context"
)
CONDITIONED = _with_tag_vectors(
    ConditionedBiGRU, lambda key, model: (init_bigru(key, 2 * model.word_size, model.units),), ConditionedFeed, "tags"
)
