"""Where the output layer starts: from how a checkpoint's masked language model scores word pieces."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from casejax.data.clozes import LONGEST_SIDE, context_of
from casejax.data.vocabulary import Vocabulary
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.collator import PieceCollator
from casejax.pretrained.splitter import Splitter
from casejax.pretrained.transformer import Transformer

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_EMBEDDING_SCALE = 0.7
"""It gave the lowest loss before any training, with DistilBERT and with MiniLM."""
_DECODER_SCALE = 0.75
"""Likewise, with ModernBERT."""
_DECODER_STATE_RMS = 0.12
"""About half of `STATE_RMS`. Adam then moves the logits half as fast, and keeps more of so good a start."""
_SAMPLE = 128
"""The clozes on which the mean state is measured."""
_DECODERS = "decoder", "lm_head.decoder", "lm_head"


class Start(NamedTuple):
    network: Transformer
    weight: np.ndarray
    """[D, A]: the network's rows of W."""
    bias: np.ndarray


class ClozeStatistics(NamedTuple):
    """What the training clozes are like on average."""

    mean_state: np.ndarray
    spread: np.ndarray
    """The root mean square of a state, less the mean."""
    answer_counts: np.ndarray

    @property
    def centred_log_counts(self) -> np.ndarray:
        logs = np.log1p(self.answer_counts)
        return logs - logs.mean()

    def save(self, path: Path) -> None:
        np.savez(path, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> ClozeStatistics:
        with np.load(path) as arrays:
            return cls(**arrays)


def measure_clozes(network: Transformer, collator: PieceCollator, prepared: "Prepared") -> ClozeStatistics:
    """On the training questions, or on the posts if there are none."""
    first, end = prepared.summary.clozes["questions" if prepared.size("questions") else "posts"]
    vocabulary, sample = prepared.vocabulary, np.linspace(first, end, _SAMPLE, endpoint=False).astype(np.int64)
    text = collator.collate(context_of(prepared.clozes, sample, vocabulary), LONGEST_SIDE)
    states = np.asarray(jax.jit(Transformer.at_masks)(network, text))
    mean = states.mean(0)
    # The floor is for a corpus whose clozes all read the same.
    spread = np.maximum((states - mean).std(), 0.1 * states.std())
    answers = vocabulary.answer_of[prepared.clozes.answer_words(slice(first, end))]
    return ClozeStatistics(mean, spread, np.bincount(answers, minlength=len(vocabulary.answers)))


def from_embeddings(network: Transformer, splitter: Splitter, vocabulary: Vocabulary) -> Start:
    """A masked language model scores a piece by its embedding, so an answer starts from its pieces' mean."""
    table = np.asarray(network.embeddings.pieces)
    means = np.stack([table[[*splitter.pieces(vocabulary.words[word])]].mean(0) for word in vocabulary.answer_words])
    weight = _EMBEDDING_SCALE * (means - means.mean(0)).T / np.asarray(network.gain)
    return Start(network, weight, np.zeros(len(means), np.float32))


def from_decoder(
    network: Transformer,
    checkpoint: Checkpoint,
    splitter: Splitter,
    vocabulary: Vocabulary,
    statistics: ClozeStatistics,
) -> Start:
    """An answer's logit is how far its pieces' scores stand above their usual ones.

    The raw scores would favour any name that is made of common words. The mean state is taken off in the bias of the
    network's last norm, since b is shared with other encoders. This changes `network`'s arrays.
    """
    decoder = _decoder(checkpoint, network)
    names = [vocabulary.words[word] for word in vocabulary.answer_words]
    rows = _DECODER_SCALE * np.stack([_answer_row(decoder, splitter.spellings(name)) for name in names])
    bias = rows[:, -1]

    norm_bias: Any = network.last_norm.bias
    norm_bias -= statistics.mean_state
    gain = np.asarray(_DECODER_STATE_RMS / statistics.spread, np.float32)
    return Start(network.replace(gain=gain), (rows - rows.mean(0))[:, :-1].T / gain, bias - bias.mean())


def _decoder(checkpoint: Checkpoint, network: Transformer) -> np.ndarray:
    """[pieces, D + 1]: each piece's weights, which are its embedding unless others are stored, and then its bias."""

    def stored(part: str, default: np.ndarray) -> np.ndarray:
        name = next((f"{name}.{part}" for name in _DECODERS if checkpoint.has(f"{name}.{part}")), None)
        array = checkpoint.array(name) if name else default
        if array.shape != default.shape:
            raise checkpoint.mismatch(f"a {name} of another size than it should")
        return array

    table = np.asarray(network.embeddings.pieces)
    return np.column_stack([stored("weight", table), stored("bias", np.zeros(len(table), np.float32))])


def _answer_row(decoder: np.ndarray, words: list[list[tuple[int, ...]]]) -> np.ndarray:
    """The sum of its pieces' rows, averaged over casings. Dividing by the root keeps long and short names on a par."""
    total = sum(decoder[np.array(casings)].sum(1).mean(0) for casings in words)
    return total / sum(len(casings[0]) for casings in words) ** 0.5
