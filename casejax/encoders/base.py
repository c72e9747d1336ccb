"""What an encoder is: weights, and a collator that lays out their input on the host."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from casejax.config import Config, ModelConfig
from casejax.data.clozes import LONGEST_SIDE, Clozes, Context, context_of
from casejax.data.vocabulary import Vocabulary
from casejax.model.case import LanguageModel
from casejax.model.gru import Cell, init_gru
from casejax.model.params import Network

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

WORD_SCALE = 0.4
"""The root mean square of a word vector before training."""

type InitCell = Callable[[jax.Array, int, int], Cell]
"""From a random key, the size of the inputs and the number of units to a cell, as `init_gru` is."""


class Shard(NamedTuple):
    """One device's Q clozes of a training batch, on that device. Cloze q is `tokens[blanks[q]]`."""

    tokens: Int[Array, " tokens"]
    """Rows of the word vectors."""
    blanks: Int[Array, " Q"]
    before: Int[Array, " Q"]
    after: Int[Array, " Q"]
    owners: Int[Array, " Q"]
    """Each cloze's sentence, from 0 up to `sentences`."""
    is_real: Bool[Array, " Q"]
    """The others are padding."""
    sentences: int

    def most_by_sentence(self, values: Int[Array, " Q"]) -> Int[Array, " sentences"]:
        """The largest of the values, none of them negative, of each sentence's clozes."""
        return jnp.zeros(self.sentences, values.dtype).at[self.owners].max(jnp.where(self.is_real, values, 0))


class TrainingCollator(NamedTuple):
    """How an encoder gets its input in training."""

    rows: Callable[["Prepared", np.ndarray], Any]
    """On the host: from the numbers of clozes to a pytree with a row for each."""
    pack: Callable[[Any, Shard], Any] = lambda rows, shard: rows
    """On the device, in the train step: from a shard's rows to the network's input."""


@dataclasses.dataclass(eq=False)
class Collator:
    """Turns clozes into arrays. One that is no `Encoder`, such as an n-gram model, gives the logits themselves."""

    model: ModelConfig
    vocabulary: Vocabulary
    init_cell: InitCell = init_gru

    settings: ClassVar[frozenset[str]] = frozenset()
    """The keys of `[model]` that it heeds; and "cell", if it is built of `init_cell`'s cells."""
    batch_size: ClassVar[int] = 2048
    """The most questions that a CPU should take at once. Large activations are better kept in its cache."""

    holds_sentences: ClassVar[bool] = False
    """Whether its files hold the corpus's text, as a search index does."""
    can_update: ClassVar[bool] = False
    """Whether it works as it is when words and answers are added to the vocabulary."""

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        """Before training, writes whatever it needs beside weights, such as an index. The run keeps a copy."""

    def read_files(self, folder: Path) -> None:
        """Opens what `write_files` wrote."""

    def collate(self, context: Context, length: int) -> Any:
        """A pytree whose arrays lead with the question axis. No side of a blank is longer than `length`."""
        raise NotImplementedError

    def lengths(self, clozes: Clozes, unknown: Sequence[str]) -> np.ndarray:
        """How long it finds each cloze. Questions are batched with others of like length."""
        return clozes.before + clozes.after


class Encoder(Collator):
    """A collator with weights to train. To add one, give it `init` and `collate`, and name it in `systems.ENCODERS`."""

    settings: ClassVar[frozenset[str]] = frozenset({"word_size", "units"})
    in_first_stage: ClassVar[bool] = True
    """If not, it joins for fine-tuning."""
    gives_logits: ClassVar[bool] = False
    """Whether its state is the logits, as a reader's is, so that there is no W."""
    steps_per_dispatch: ClassVar[int] = 32
    """The most train steps in one call to the devices. Training can save and stop only between calls."""
    rate_multiplier: ClassVar[float] = 1.0
    frozen: ClassVar[tuple[str, ...]] = ()
    """The fields of its network that training leaves as they are."""

    def init(self, key: jax.Array) -> Network:
        """Random weights. Loading a run traces it for their shapes."""
        raise NotImplementedError

    def start(self, name: str, params: LanguageModel) -> LanguageModel:
        """Before training, puts in any weights that are not random. `params` holds NumPy arrays, and may be changed."""
        return params

    def inherit(self, fresh: Network, older: Network, older_encoder: Encoder) -> Network:
        """What it takes from the same encoder of an older run."""
        return older

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        """One that gives every shard the same shapes. `shards` has the sentences of each, then -1."""

        def rows(prepared: "Prepared", clozes: np.ndarray) -> Any:
            return self.collate(context_of(prepared.clozes, clozes, prepared.vocabulary), LONGEST_SIDE)

        return TrainingCollator(rows)

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray | None:
        """An encoder that dominates a step says what each sentence costs, and gets batches of equal cost."""
        return None
