"""How a pretrained encoder plugs in."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from casejax.config import Config, ModelConfig
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.part import EncoderKind, Part
from casejax.errors import InputError
from casejax.model.bert import Architecture, Bert, empty_bert
from casejax.model.fusion import Params
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.feed import PieceFeed
from casejax.pretrained.hub import fetch
from casejax.pretrained.splitter import Splitter
from casejax.support.files import write_json

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_NAME = "pretrained"
_ANSWER_SCALE = 0.7
"""It gave the lowest loss before any training, with DistilBERT and with MiniLM."""


def gather(config: Config, prepared: "Prepared", folder: Path) -> None:
    """Keeps the sizes and the tokenizer. The weights become the run's own."""
    checkpoint = Checkpoint(config.model.encoder)
    tokenizer = fetch(config.model.encoder, "tokenizer.json")
    Splitter(tokenizer)  # refuses an unusable one before the weights are downloaded
    shutil.copyfile(tokenizer, folder / "tokenizer.json")
    write_json(folder / "architecture.json", checkpoint.architecture())


def answer_weights(bert: Bert, splitter: Splitter, vocabulary: Vocabulary) -> np.ndarray:
    """[D, A]: a masked language model scores a piece by its embedding, so an answer starts from its pieces' mean."""
    table = np.asarray(bert.embeddings.pieces)
    means = np.stack([table[[*splitter.pieces(vocabulary.words[word])]].mean(0) for word in vocabulary.answer_words])
    return _ANSWER_SCALE * (means - means.mean(0)).T / np.asarray(bert.gain)


def open_part(model: ModelConfig, vocabulary: Vocabulary, folder: Path) -> Part:
    architecture = msgspec.json.decode((folder / "architecture.json").read_bytes(), type=Architecture)
    splitter = Splitter(folder / "tokenizer.json")

    def start(params: Params) -> Params:
        bert = Checkpoint(model.encoder).bert()
        if bert.architecture != architecture:
            raise InputError(f"model.encoder: {model.encoder} has changed since it was first read; delete {folder}")
        if params.output is not None:
            params.output.weight[-bert.size :] = answer_weights(bert, splitter, vocabulary)
        return params.replace(encoders=params.encoders | {_NAME: bert})

    feed = PieceFeed(splitter, architecture.positions)
    return Part(lambda key: empty_bert(architecture), feed, start, reads_words=False)


KIND = EncoderKind(open_part, gather, reads_all_posts=False)
