"""CASE: logits = W h + b + the sum over channels k of gate_k(h) log g_k."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from casejax.model.batch import Batch, Kind, by_kind
from casejax.model.channels import Gates, Tables, add_gated_evidence, cooccurrence_log_prior, gather_keys, init_gates
from casejax.model.encoders import Encoder
from casejax.model.layers import Dense, dense, init_dense
from casejax.model.ranking import Ranking, rank

LANGUAGE_MODEL = "language model"
DEEP_SHARE = 0.6


class Params(struct.PyTreeNode):
    words: Float[Array, "V E"]
    encoders: dict[str, Encoder]
    readout: Dense | None
    """A hidden layer between the state and W."""
    output: Dense | None
    """W and b. There are none if the encoder scores answers itself, or if there is no encoder."""
    kind_bias: Float[Array, "kinds A"] | None
    gates: Gates | None
    """Without them, each channel is the paper's prior at weight 1."""
    log_temperature: Float[Array, "kinds 2"]
    """For a top probability of 0 and of 1, before calibration. Between them it is linear."""


def init_params(
    key: Array, words: Array, encoders: dict[str, Encoder], answers: int, gated: Sequence[str], readout: int = 0
) -> Params:
    """`gated` names the channels that have gates."""
    readout_key, output_key = jax.random.split(key)
    size = sum(encoder.size for encoder in encoders.values())
    deep = sum(encoder.size for encoder in encoders.values() if encoder.is_deep)
    readout *= size > deep
    has_states = any(not encoder.scores_answers for encoder in encoders.values())
    return Params(
        words=words,
        encoders=encoders,
        readout=init_dense(readout_key, size - deep, readout) if readout else None,
        output=init_dense(output_key, readout + deep if readout else size, answers, gain=0.3) if has_states else None,
        kind_bias=jnp.zeros((len(Kind), answers)) if gated else None,
        gates=init_gates(size, gated) if gated else None,
        log_temperature=jnp.zeros((len(Kind), 2)),
    )


def embed(words: Float[Array, "V E"], batch: Batch) -> dict[str, Array | None]:
    """For each encoder, the vectors of the words that it reads."""
    return {name: jax.tree.map(jnp.asarray(words).__getitem__, text.tokens) for name, text in batch.texts.items()}


def encode_states(
    params: Params, batch: Batch, vectors: dict | None = None, dtype: DTypeLike = jnp.float32
) -> Float[Array, "Q D"]:
    """h: the states of all encoders, end to end, by name and deep ones last. One with no text has zeros.

    Training passes the `vectors` from `embed`, so that it can take the gradient of those rows alone.
    """

    def states(name: str) -> Array:
        encoder, text = params.encoders[name], batch.texts.get(name)
        if text is None:
            return jnp.zeros((len(batch.kinds), encoder.size))
        return encoder.read(text, params.words) if vectors is None else encoder.states(text, vectors[name], dtype)

    names = sorted(params.encoders, key=lambda name: (params.encoders[name].is_deep, name))
    return jnp.concatenate([jnp.zeros((len(batch.kinds), 0)), *map(states, names)], axis=-1)


def experts(params: Params, batch: Batch, h: Float[Array, "Q D"], dtype: DTypeLike) -> list[Float[Array, "Q A"]]:
    """W h + b. A deep encoder beside shallow ones gives a second opinion, from its own rows of W."""
    if params.output is None:
        return [h if params.encoders else jnp.zeros((len(h), 1))]
    views = [(params.output, h)]
    if params.readout:
        shallow, deep = jnp.split(h, [len(params.readout.weight)], axis=-1)
        near, far = (Dense(w, params.output.bias) for w in jnp.split(params.output.weight, [len(params.readout.bias)]))
        views = [(near, jax.nn.gelu(dense(params.readout, shallow, dtype)))]
        views += [(far, deep)] * any(params.encoders[name].is_deep for name in batch.texts)
    bias = 0 if params.kind_bias is None else by_kind(params.kind_bias, batch)
    return [dense(layer, x, dtype) + bias for layer, x in views]


def language_model(params: Params, batch: Batch, h: Float[Array, "Q D"], dtype: DTypeLike) -> Float[Array, "Q A"]:
    """log f: a weighted mean of the `experts`."""
    first, *deep = experts(params, batch, h, dtype)
    return (1 - DEEP_SHARE) * first + DEEP_SHARE * deep[0] if deep else first


def add_evidence(params: Params, tables: Tables, batch: Batch, h: Array, logits: Array) -> Float[Array, "Q A"]:
    if params.gates:
        return add_gated_evidence(params.gates, tables, batch, h, logits)
    for channel in tables.channels:
        logits = logits + cooccurrence_log_prior(tables.shelves[channel.shelf], *gather_keys(batch, [channel]))
    return logits


def fuse(
    params: Params, tables: Tables, batch: Batch, h: Float[Array, "Q D"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "Q A"]:
    """The logits, before calibration."""
    return add_evidence(params, tables, batch, h, language_model(params, batch, h, dtype))


def _coolness(params: Params, batch: Batch, behind: Float[Array, "Q A"]) -> Float[Array, "Q 1"]:
    """1 / temperature, from the logits less their maximum.

    One temperature would leave a model too sure of likely answers and too shy of unlikely ones.
    """
    confidence = 1 / jnp.exp(behind).sum(-1, keepdims=True)
    unsure, sure = jnp.split(by_kind(params.log_temperature, batch), 2, axis=-1)
    return jnp.exp(-unsure - (sure - unsure) * confidence)


def calibrated_logits(params: Params, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
    logits = fuse(params, tables, batch, encode_states(params, batch))
    return logits * _coolness(params, batch, logits - logits.max(-1, keepdims=True))


def best_answers(params: Params, tables: Tables, batch: Batch, k: int, right: Array | None = None) -> Ranking:
    """The top `k` of `predict`, in fewer passes over the answers."""
    logits = fuse(params, tables, batch, encode_states(params, batch))
    return rank(logits, k, right, functools.partial(_coolness, params, batch))


@jax.jit
def predict(params: Params, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
    """log P(answer | text, tags) for each question of a batch from `Model.encode`.

    It is pure and does every look-up on the device, so it composes with `jit`, `grad`, `vmap`, `scan` and meshes.
    """
    if not batch.kinds.ndim:  # one question, as under `vmap` over a batch
        return predict(params, tables, jax.tree.map(lambda x: x[None], batch))[0]

    def log_probs(params: Params, tables: Tables, batch: Batch) -> Array:
        return jax.nn.log_softmax(calibrated_logits(params, tables, batch))

    sharding = jax.typeof(batch.kinds).sharding
    if sharding.mesh.explicit_axes:  # explicit axes would need an annotation on every gather
        out_sharding = sharding.update(spec=jax.P(*sharding.spec, None))
        log_probs = functools.partial(jax.sharding.auto_axes(log_probs), out_sharding=out_sharding)
    return log_probs(params, tables, batch)


@jax.jit
def contributions(params: Params, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
    """The calibrated logits as a sum of parts: the language model, and each channel by its name."""
    h = encode_states(params, batch)
    parts = {LANGUAGE_MODEL: language_model(params, batch, h, jnp.float32)}
    nothing = jnp.zeros_like(parts[LANGUAGE_MODEL])
    if gates := params.gates:
        each = jax.lax.map(
            lambda only: add_gated_evidence(gates, tables, batch, h, nothing, only), jnp.eye(len(gates.names))
        )
        parts |= dict(zip(gates.names, each, strict=True))
    elif tables.channels:
        parts[tables.channels[0].name] = add_evidence(params, tables, batch, h, nothing)
    logits = sum(parts.values(), nothing)
    coolness = _coolness(params, batch, logits - logits.max(-1, keepdims=True))
    return {name: part * coolness for name, part in parts.items()}
