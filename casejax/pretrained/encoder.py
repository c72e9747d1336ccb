"""A pretrained checkpoint as an encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from casejax.config import Config
from casejax.data.clozes import Clozes, Context
from casejax.encoders.base import Encoder, TrainingCollator
from casejax.errors import InputError
from casejax.model.case import LanguageModel
from casejax.model.gated import Gated
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.collator import PieceCollator
from casejax.pretrained.families import FAMILIES, family_of, load_architecture, read_network
from casejax.pretrained.start import ClozeStatistics, from_decoder, from_embeddings, measure_clozes
from casejax.pretrained.tokenizer_file import write_tokenizer
from casejax.pretrained.transformer import Pieces, Transformer
from casejax.support.files import write_json

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_COUNT_WEIGHT_BESIDE_CHANNELS = 0.5
"""Of the log of an answer's count, in its initial bias. The channels favour common answers too."""


class PretrainedEncoder(Encoder):
    settings = frozenset()
    batch_size = 32
    can_update = True
    steps_per_dispatch = 4
    in_first_stage = False
    rate_multiplier = 0.06
    frozen = ("embeddings", "lower", "gain")

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        """Keeps the sizes, the tokenizer and any cloze statistics. The weights become the run's own."""
        checkpoint = Checkpoint(self.model.encoder)
        family = family_of(checkpoint)
        write_tokenizer(self.model.encoder, folder / "tokenizer.json")
        splitter = family.splitter(folder / "tokenizer.json")  # refuses an unusable one before the weights are fetched
        architecture = family.read_architecture(checkpoint)
        if max(splitter.numbers.values()) >= architecture.pieces:
            raise InputError(
                f"model.encoder: the tokenizer of {self.model.encoder} has more pieces than its vocab_size, "
                f"{architecture.pieces}: it does not go with these weights"
            )
        write_json(folder / "architecture.json", architecture)
        if family.starts_from_decoder:
            collator = PieceCollator(splitter, architecture.positions)
            measure_clozes(read_network(checkpoint), collator, prepared).save(folder / "baseline.npz")

    def read_files(self, folder: Path) -> None:
        self._folder, self.architecture = folder, load_architecture(folder / "architecture.json")
        self.family = FAMILIES[self.architecture.family]
        self.pieces = PieceCollator(self.family.splitter(folder / "tokenizer.json"), self.architecture.positions)

    def init(self, key: jax.Array) -> Transformer:
        return self.family.empty(self.architecture)

    def start(self, name: str, params: LanguageModel) -> LanguageModel:
        checkpoint, splitter = Checkpoint(self.model.encoder), self.pieces.splitter
        network = read_network(checkpoint)
        if network.architecture != self.architecture:
            raise InputError(
                f"model.encoder: {self.model.encoder} has changed since it was first read: clear the cache"
            )
        if self.family.starts_from_decoder:
            statistics = ClozeStatistics.load(self._folder / "baseline.npz")
            start = from_decoder(network, checkpoint, splitter, self.vocabulary, statistics)
            count_weight = _COUNT_WEIGHT_BESIDE_CHANNELS if isinstance(params, Gated) else 1.0
            start = start._replace(bias=start.bias + count_weight * statistics.centred_log_counts)
        else:
            start = from_embeddings(network, splitter, self.vocabulary)
        output: Any = params.output
        output.weight[-network.size :], output.bias[:] = start.weight, start.bias
        params.encoders[name] = start.network
        return params

    def collate(self, context: Context, length: int) -> Pieces:
        return self.pieces.collate(context, length)

    def lengths(self, clozes: Clozes, unknown: Sequence[str]) -> np.ndarray:
        return self.pieces.lengths(clozes, self.vocabulary, unknown)

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        return self.pieces.costs(prepared, sentences)

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        return self.pieces.training_collator(prepared, shards)
