"""CASE-AE, CASE-SE and CBiGRU, from appendix B of the paper. Each learns a vector for a tag, where CASE-CC counts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from casejax.config import Config
from casejax.data.arrays import find_rows
from casejax.data.clozes import Context
from casejax.data.keys import keys_of
from casejax.data.vocabulary import UNKNOWN
from casejax.encoders.base import WORD_SCALE, Encoder, Shard, TrainingCollator
from casejax.encoders.bigru import init_birnn, sides_of
from casejax.encoders.sentence_rows import sentence_packer
from casejax.model.batch import PADDING, AnyArray, Packed, Sides
from casejax.model.case import BiRNN, LanguageModel
from casejax.model.gru import GRU, gru_cell, init_gru
from casejax.model.kinds import Kind
from casejax.model.params import Network, embed

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

MOST_TAG_VECTORS = 20_000
"""Adam visits all of them at every step, so only the commonest tags have one."""


class TagSet(NamedTuple):
    """Rows of a network's tag vectors, in no order."""

    tags: Int[AnyArray, "Q K"]
    tokens: None = None


class TaggedText(NamedTuple):
    """A BiRNN's input, and for each of its tokens the row of its sentence's tag."""

    text: Sides | Packed
    tags: Int[AnyArray, "..."]

    @property
    def tokens(self) -> Array:
        return self.text.tokens


class TagNetwork(Network):
    table: Float[Array, "tags E"]
    """The tags' vectors."""


class AverageEmbedding(TagNetwork):
    """CASE-AE: log g = W (the mean of the tags' vectors). W is this encoder's part of the output layer."""

    @property
    def size(self) -> int:
        return self.table.shape[-1]

    def states_from_vectors(self, inputs: TagSet, vectors: None) -> Float[Array, "Q E"]:
        present = (inputs.tags != PADDING).astype(self.table.dtype)[..., None]
        return (present * embed(self.table, inputs.tags)).sum(1) / jnp.maximum(present.sum(1), 1)


class SetAttention(TagNetwork):
    """CASE-SE: log g = W q*, after one step of attention over the tags for each tag."""

    gru: GRU

    @property
    def size(self) -> int:
        return 2 * self.gru.units

    def states_from_vectors(self, inputs: TagSet, vectors: None) -> Float[Array, "Q 2*E"]:
        tags, present = embed(self.table, inputs.tags), inputs.tags != PADDING

        def step(q_star: Array, number: Array) -> tuple[Array, None]:
            q = gru_cell(self.gru, q_star[:, : self.gru.units], q_star)
            attention = jax.nn.softmax(jnp.where(present, (tags * q[:, None]).sum(-1), -1e30))
            r = (attention[..., None] * tags).sum(1)
            return jnp.where(number < present.sum(-1, keepdims=True), jnp.concatenate([q, r], -1), q_star), None

        return jax.lax.scan(step, jnp.zeros((len(tags), self.size), tags.dtype), jnp.arange(tags.shape[1]))[0]


class ConditionedBiRNN(TagNetwork):
    """CBiGRU: every input is [the tag's vector; the word's vector]."""

    bigru: BiRNN

    @property
    def size(self) -> int:
        return self.bigru.size

    def states_from_vectors(self, inputs: Any, vectors: Array) -> Float[Array, "Q 2*H"]:
        return self.bigru.states_from_vectors(inputs.text, self._with_tags(inputs, vectors))

    def states(self, inputs: TaggedText, words: Array) -> Float[Array, "Q 2*H"]:
        # The BiRNN looks its inputs up in a table. Here every token has a row of its own, after one for padding.
        vectors = self._with_tags(inputs, embed(words, inputs.tokens))
        rows = 1 + jnp.arange(inputs.tokens.size).reshape(inputs.tokens.shape)
        table = jnp.pad(vectors.reshape(-1, vectors.shape[-1]), ((1, 0), (0, 0)))
        return self.bigru.states(Sides(jnp.where(inputs.tokens != PADDING, rows, PADDING)), table)

    def _with_tags(self, inputs: TaggedText, vectors: Array) -> Array:
        return jnp.concatenate([embed(self.table, inputs.tags), vectors], axis=-1)


class TagEncoder(Encoder):
    """Has a vector for each of the training clozes' commonest `keys`, which starts as that word's vector."""

    settings = frozenset({"word_size"})
    keys: ClassVar[str] = "context"
    tags: np.ndarray
    """The word number of each row's tag, in order. Row 0 is for no tag."""

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        uses = np.bincount(prepared.keys([self.keys])[self.keys].ravel())
        uses[: UNKNOWN + 1] = 0
        commonest = np.argsort(-uses, kind="stable")[:MOST_TAG_VECTORS]
        np.save(folder / "tags.npy", np.append(0, np.sort(commonest[uses[commonest] > 0])))

    def read_files(self, folder: Path) -> None:
        self.tags = np.load(folder / "tags.npy")

    def _random_vectors(self, key: jax.Array) -> jax.Array:
        return WORD_SCALE * jax.random.normal(key, (len(self.tags), self.model.word_size), jnp.float32)

    def start(self, name: str, params: LanguageModel) -> LanguageModel:
        network: Any = params.encoders[name]
        has_vector = self.tags < len(params.words)
        network.table[has_vector] = params.words[self.tags[has_vector]]
        return params

    def inherit(self, fresh: Any, older: Any, older_encoder: Any) -> Network:
        """Each tag takes the vector of the tag with its name."""
        numbers = older_encoder.vocabulary.number([self.vocabulary.words[tag] for tag in self.tags])[0]
        rows = find_rows(older_encoder.tags, numbers)
        is_shared = older_encoder.tags[rows] == numbers
        return older.replace(table=np.where(is_shared[:, None], older.table[rows], fresh.table))

    def collate(self, context: Context, length: int) -> Any:
        return TagSet(find_rows(self.tags, keys_of(context, self.keys)))

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        def rows(prepared: "Prepared", clozes: np.ndarray) -> TagSet:
            return TagSet(find_rows(self.tags, prepared.keys_at([self.keys], clozes)[self.keys]))

        return TrainingCollator(rows)


class AverageEncoder(TagEncoder):
    def init(self, key: jax.Array) -> AverageEmbedding:
        return AverageEmbedding(self._random_vectors(jax.random.split(key)[0]))


class SetEncoder(TagEncoder):
    def init(self, key: jax.Array) -> SetAttention:
        table_key, gru_key = jax.random.split(key)
        size = self.model.word_size
        return SetAttention(self._random_vectors(table_key), init_gru(gru_key, 2 * size, size))


class ConditionedEncoder(TagEncoder):
    """One tag for each sentence: a question's first, and in training a post's tags by turns, sentence by sentence."""

    settings = Encoder.settings | {"cell"}
    keys = "tags"

    def init(self, key: jax.Array) -> ConditionedBiRNN:
        table_key, cell_key = jax.random.split(key)
        bigru = init_birnn(cell_key, self.init_cell, 2 * self.model.word_size, self.model.units)
        return ConditionedBiRNN(self._random_vectors(table_key), bigru)

    def collate(self, context: Context, length: int) -> TaggedText:
        text = sides_of(context, length)
        return TaggedText(text, np.broadcast_to(find_rows(self.tags, context.tags[:, :1, None]), text.tokens.shape))

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        pack = sentence_packer(prepared, shards)

        def rows(prepared: "Prepared", clozes: np.ndarray) -> np.ndarray:
            sentences = prepared.sentence_clozes.searchsorted(clozes, "right") - 1
            tags, is_post = prepared.clozes.tags[clozes], prepared.clozes.kinds[clozes] == Kind.POST
            turns = np.where(is_post, sentences % np.maximum((tags > 0).sum(1), 1), 0)
            return find_rows(self.tags, tags[np.arange(len(tags)), turns])

        def pack_with_tags(tags: Int[Array, " Q"], shard: Shard) -> TaggedText:
            packed = pack(shard)
            return TaggedText(packed, jnp.pad(shard.most_by_sentence(tags), (1, 0))[packed.segments])

        return TrainingCollator(rows, pack_with_tags)
