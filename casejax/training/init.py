"""The weights that training starts from: random ones, word vectors, or an older run's."""

from collections import OrderedDict
from typing import Any

import jax
import numpy as np

from casejax.encoders.base import WORD_SCALE
from casejax.errors import InputError
from casejax.model.case import LanguageModel
from casejax.model.gated import Gated
from casejax.model.layers import Dense
from casejax.model.params import Params
from casejax.run.folder import RunFolder
from casejax.run.loading import load_blueprint
from casejax.sources.vectors import read_vectors
from casejax.support.progress import log
from casejax.systems import PRETRAINED
from casejax.systems.weights import Blueprint
from casejax.training.plan import Plan
from casejax.training.skipgram import skip_gram

_ANSWER_SCALE = 0.3


def starting_params(plan: Plan) -> Params:
    """As NumPy arrays."""
    params = jax.tree.map(np.array, plan.blueprint.init(plan.config.train.seed))
    if not isinstance(params, LanguageModel):
        return params
    if params.words.size and plan.config.model.vectors != "none" and not plan.older:
        _put_in_word_vectors(params, plan)
    for name, encoder in plan.blueprint.encoders.items():
        params = encoder.start(name, params)
    return _inherit(params, plan, plan.older) if plan.older else params


def _put_in_word_vectors(params: Any, plan: Plan) -> None:
    found, vectors = _word_vectors(plan)
    lengths = np.sqrt((vectors[found] ** 2).mean(-1, keepdims=True))
    params.words[found] = WORD_SCALE * vectors[found] / np.maximum(lengths, 1e-6)
    if isinstance(params.readout, Dense):
        # Answers that posts use alike then start alike, which helps most those that no question has.
        size = min(plan.config.model.readout, plan.config.model.word_size)
        params.output.weight[:size] = _ANSWER_SCALE * params.words[plan.prepared.vocabulary.answer_words, :size].T


def _word_vectors(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Which words have a vector to start from, and the vectors."""
    config, prepared = plan.config, plan.prepared
    size, words = config.model.word_size, prepared.vocabulary.words[: prepared.vocabulary.stored.vectors]
    if config.model.vectors == "skip-gram":
        folder = prepared.cached(
            f"skip-gram.{size}", lambda new: np.save(new / "vectors.npy", skip_gram(prepared, size))
        )
        return np.ones(len(words), bool), np.load(folder / "vectors.npy")
    path = config.data.path(config.model.vectors)
    if not path.is_file():
        raise InputError(f'model.vectors: {path} does not exist; give a file of vectors, "skip-gram" or "none"')
    found, vectors = read_vectors(path, words)
    if vectors.shape[1] != size:
        raise InputError(f"{path} has vectors of {vectors.shape[1]} numbers: set model.word_size to that, not {size}")
    log.info("%s has vectors for %d of %d words", path, found.sum(), len(words))
    return found, vectors


def _inherit(params: Any, plan: Plan, run: RunFolder) -> Params:
    """The older run's weights, with words, tags, answers and channels matched by name. New ones keep their own."""
    saved_custom = run.description().custom
    older = load_blueprint(
        run, plan.custom._replace(**{name: None for name in ("cell", "prior") if name not in saved_custom})
    )
    old: Any = run.params(older.shapes())
    mismatch = InputError(
        f"train.init_from: {run.location} has other encoders or sizes, or no weights for answers; "
        "leave the [model] settings as they were"
    )
    if list(older.encoders) != list(plan.blueprint.encoders) or not isinstance(params.output, Dense):
        raise mismatch
    if _sizes(old) != _sizes(params):
        raise mismatch
    networks = OrderedDict(
        (name, encoder.inherit(params.encoders[name], old.encoders[name], older.encoders[name]))
        for name, encoder in plan.blueprint.encoders.items()
    )
    if jax.tree.map(np.shape, networks) != jax.tree.map(np.shape, params.encoders):
        raise mismatch

    if PRETRAINED in networks:  # the new answers' rows of W were made for the fresh network's gain
        fresh = params.encoders[PRETRAINED]
        params.output.weight[-fresh.size :] *= fresh.gain / old.encoders[PRETRAINED].gain
    words = _inherit_words(params, old, plan.blueprint, older)
    answers = _inherit_answers(params, old, plan.blueprint, older)
    if isinstance(params, Gated) and isinstance(old, Gated):
        _inherit_gates(params.gates, old.gates)
    log.info("took %d words and %d answers from %s", words, answers, run.location)
    return params.replace(encoders=networks, readout=old.readout)


def _sizes(params: Any) -> tuple:
    return params.words.shape[1], len(params.output.weight), jax.tree.map(np.shape, jax.tree.leaves(params.readout))


def _inherit_words(params: Any, old: Any, newer: Blueprint, older: Blueprint) -> int:
    rows = older.vocabulary.number(newer.vocabulary.words[: len(params.words)])[0]
    is_shared = rows < len(old.words)
    params.words[is_shared] = old.words[rows[is_shared]]
    return int(is_shared.sum())


def _inherit_answers(params: Any, old: Any, newer: Blueprint, older: Blueprint) -> int:
    words = older.vocabulary.number([newer.vocabulary.words[word] for word in newer.vocabulary.answer_words])[0]
    places = older.vocabulary.answer_of.take(words, mode="clip")
    is_shared = places >= 0
    params.output.weight[:, is_shared] = old.output.weight[:, places[is_shared]]
    # A new answer starts as rare as the rarest old one.
    params.output.bias[:] = np.where(is_shared, old.output.bias[places], old.output.bias.min())
    if isinstance(params, Gated) and isinstance(old, Gated):
        kind_bias: Any = params.kind_bias
        kind_bias[:, is_shared] = old.kind_bias[:, places[is_shared]]
    return int(is_shared.sum())


def _inherit_gates(gates: Any, old: Any) -> None:
    shared = [name for name in gates.channels if name in old.channels]
    now, before = (np.array([each.channels.index(name) for name in shared], int) for each in (gates, old))
    gates.constant[:, now] = old.constant[:, before]
    gates.from_state[:, now] = old.from_state[:, before]
    gates.from_sizes[np.ix_(now, now)] = old.from_sizes[np.ix_(before, before)]
