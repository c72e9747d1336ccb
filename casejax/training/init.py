"""The weights that training starts from: word vectors, or an older run's."""

from collections.abc import Mapping

import jax
import numpy as np

from casejax.config import Config
from casejax.data.prepared import Prepared
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.part import Part
from casejax.errors import InputError
from casejax.inference.loading import WORD_SCALE, fresh_params, load_weights
from casejax.model.channels import Channel
from casejax.model.fusion import Params
from casejax.run.folder import RunFolder
from casejax.sources.vectors import read_vectors
from casejax.support.progress import log
from casejax.training.skipgram import skip_gram

_ANSWER_SCALE = 0.3


def starting_params(
    config: Config, prepared: Prepared, parts: Mapping[str, Part], channels: tuple[Channel, ...]
) -> Params:
    vocabulary = prepared.vocabulary
    params = jax.tree.map(np.array, fresh_params(config.model, parts, vocabulary, channels, config.train.seed))
    if config.model.vectors != "none" and params.words.size and not config.train.init_from:
        found, vectors = _word_vectors(config, prepared)
        lengths = np.sqrt((vectors[found] ** 2).mean(-1, keepdims=True))
        params.words[found] = WORD_SCALE * vectors[found] / np.maximum(lengths, 1e-6)
        if params.readout and params.output:
            # Answers that posts use alike then start alike, which helps most those that no question has.
            size = min(config.model.readout, config.model.word_size)
            params.output.weight[:size] = _ANSWER_SCALE * params.words[vocabulary.answer_words, :size].T
    for part in parts.values():
        params = part.start(params)
    return _inherit(params, vocabulary, RunFolder(config.train.init_from)) if config.train.init_from else params


def _word_vectors(config: Config, prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
    size, words = config.model.word_size, prepared.vocabulary.words[: prepared.vocabulary.stored.vectors]
    if config.model.vectors == "skip-gram":
        folder = prepared.cached(
            f"skip-gram.{size}", lambda new: np.save(new / "vectors.npy", skip_gram(prepared, size))
        )
        return np.ones(len(words), bool), np.load(folder / "vectors.npy")
    path = config.data.path(config.model.vectors)
    if not path.is_file():
        raise InputError(f'model.vectors: {path} does not exist; give a text file of vectors, "skip-gram" or "none"')
    found, vectors = read_vectors(path, words)
    if vectors.shape[1] != size:
        raise InputError(f"{path} has vectors of {vectors.shape[1]} numbers: set model.word_size to that, not {size}")
    log.info("%s has vectors for %d of %d words", path, found.sum(), len(words))
    return found, vectors


def _inherit(params: Params, vocabulary: Vocabulary, run: RunFolder) -> Params:
    """The older run's weights, with words and answers matched by name. New ones keep their fresh weights."""
    older, _, old = load_weights(run)

    def shapes(params: Params) -> object:
        return jax.tree.map(np.shape, (params.encoders, params.readout)), params.words.shape[1]

    if shapes(old) != shapes(params) or not (old.output and params.output):
        raise InputError(
            f"train.init_from: {run.path} has other encoders or sizes, or no weights for answers; "
            "leave the [model] settings as they were"
        )
    rows = older.number(vocabulary.words[: len(params.words)])[0]
    has_vector = rows < len(old.words)
    params.words[has_vector] = old.words[rows[has_vector]]
    places = older.answer_of.take(
        older.number([vocabulary.words[word] for word in vocabulary.answer_words])[0], mode="clip"
    )
    # A new answer starts as rare as the rarest old one.
    params.output.bias[:] = old.output.bias.min()
    for new, saved in (
        (params.output.weight, old.output.weight),
        (params.output.bias, old.output.bias),
        (params.kind_bias, old.kind_bias),
    ):
        if new is not None and saved is not None:
            new[..., places >= 0] = saved[..., places[places >= 0]]
    log.info("took %d words and %d answers from %s", has_vector.sum(), (places >= 0).sum(), run.path)
    if params.gates and old.gates and (shared := [name for name in params.gates.names if name in old.gates.names]):
        now, before = (np.array([gates.names.index(name) for name in shared]) for gates in (params.gates, old.gates))
        params.gates.constant[:, now] = old.gates.constant[:, before]
        params.gates.from_state[:, now] = old.gates.from_state[:, before]
        params.gates.from_sizes[np.ix_(now, now)] = old.gates.from_sizes[np.ix_(before, before)]
    return params.replace(encoders=old.encoders, readout=old.readout)
