"""A BERT-family checkpoint as an encoder."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import msgspec
import numpy as np

from casejax.config import Config
from casejax.data.clozes import Clozes, Context
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.base import Encoder, TrainingCollator
from casejax.errors import InputError
from casejax.model.case import LanguageModel
from casejax.pretrained.bert import Architecture, Bert, Pieces, empty_bert
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.collator import PieceCollator
from casejax.pretrained.hub import fetch
from casejax.pretrained.splitter import Splitter
from casejax.support.files import write_json

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_ANSWER_SCALE = 0.7
"""It gave the lowest loss before any training, with DistilBERT and with MiniLM."""


def output_weights(bert: Bert, splitter: Splitter, vocabulary: Vocabulary) -> np.ndarray:
    """[D, A]: a masked language model scores a piece by its embedding, so an answer starts from its pieces' mean."""
    table = np.asarray(bert.embeddings.pieces)
    means = np.stack([table[[*splitter.pieces(vocabulary.words[word])]].mean(0) for word in vocabulary.answer_words])
    return _ANSWER_SCALE * (means - means.mean(0)).T / np.asarray(bert.gain)


class PretrainedEncoder(Encoder):
    settings = frozenset()
    batch_size = 32
    steps_per_dispatch = 4
    in_first_stage = False
    rate_multiplier = 0.06
    frozen = ("embeddings", "lower", "gain")

    def write_files(self, config: Config, prepared: "Prepared", folder: Path) -> None:
        """Keeps the sizes and the tokenizer. The weights become the run's own."""
        checkpoint = Checkpoint(self.model.encoder)
        tokenizer = fetch(self.model.encoder, "tokenizer.json")
        Splitter(tokenizer)  # refuses an unusable one before the weights are downloaded
        shutil.copyfile(tokenizer, folder / "tokenizer.json")
        write_json(folder / "architecture.json", checkpoint.architecture())

    def read_files(self, folder: Path) -> None:
        self.architecture = msgspec.json.decode((folder / "architecture.json").read_bytes(), type=Architecture)
        self.pieces = PieceCollator(Splitter(folder / "tokenizer.json"), self.architecture.positions)

    def init(self, key: jax.Array) -> Bert:
        return empty_bert(self.architecture)

    def start(self, name: str, params: LanguageModel) -> LanguageModel:
        bert = Checkpoint(self.model.encoder).bert()
        if bert.architecture != self.architecture:
            raise InputError(
                f"model.encoder: {self.model.encoder} has changed since it was first read: clear the cache"
            )
        output: Any = params.output
        output.weight[-bert.size :] = output_weights(bert, self.pieces.splitter, self.vocabulary)
        params.encoders[name] = bert
        return params

    def collate(self, context: Context, length: int) -> Pieces:
        return self.pieces.collate(context, length)

    def lengths(self, clozes: Clozes, unknown: Sequence[str]) -> np.ndarray:
        return self.pieces.lengths(clozes, self.vocabulary, unknown)

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        return self.pieces.costs(prepared, sentences)

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        return self.pieces.training_collator(prepared, shards)
