"""What an encoder is: weights, and a collator that lays out their input on the host."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import numpy as np

from casejax.config import Config, ModelConfig
from casejax.data.clozes import Clozes, Context, context_of
from casejax.data.vocabulary import Vocabulary
from casejax.model.case import LanguageModel
from casejax.model.gru import Cell, init_gru
from casejax.model.params import Network

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

InitCell = Callable[[jax.Array, int, int], Cell]
"""From a random key, the size of the inputs and the number of units to a cell, as `init_gru` is."""


class Shard(NamedTuple):
    """One device's part of a training batch."""

    sentences: np.ndarray
    clozes: np.ndarray
    """Padded to a fixed length with repeats of a real cloze."""
    owners: np.ndarray
    """Each cloze's place in `sentences`."""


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
    rate_multiplier: ClassVar[float] = 1.0
    frozen: ClassVar[tuple[str, ...]] = ()
    """The fields of its network that training leaves as they are."""

    def init(self, key: jax.Array) -> Network:
        """Random weights. Loading a run traces it for their shapes."""
        raise NotImplementedError

    def start(self, name: str, params: LanguageModel) -> LanguageModel:
        """Before training, puts in any weights that are not random. `params` holds NumPy arrays, and may be changed."""
        return params

    def inherit(self, fresh: Network, older: Network, older_encoder: "Encoder") -> Network:
        """What it takes from the same encoder of an older run."""
        return older

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Any]:
        """A function that lays out any of `shards`, [shards, sentences or -1], in one fixed shape."""
        length = int(max(prepared.clozes.before.max(), prepared.clozes.after.max(), 4))
        return lambda shard: self.collate(context_of(prepared.clozes, shard.clozes, prepared.vocabulary), length)

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray | None:
        """An encoder that dominates a step says what each sentence costs, and gets batches of equal cost."""
        return None
