"""CASE: logits = W h + b + the sum over channels k of gate_k(h) log g_k."""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from casejax.model.batch import Batch, Kind
from casejax.model.channels import Tables, evidence, own_counts
from casejax.model.encoders import Encoder
from casejax.model.layers import Dense, dense, init_dense, matmul
from casejax.model.tables import Evidence, row_totals

LANGUAGE_MODEL = "language model"


class Gate(struct.PyTreeNode):
    """For each form of a channel: a constant for the kind of cloze, plus maps of the state and of the rows' size."""

    constant: Float[Array, "kinds forms"]
    from_state: Float[Array, "D forms"]
    from_size: Float[Array, " forms"]


class Params(struct.PyTreeNode):
    words: Float[Array, "V E"]
    encoders: dict[str, Encoder]
    readout: Dense | None
    """A hidden layer between the state and W."""
    output: Dense | None
    """W and b. There are none if the encoder scores answers itself, or if there is no encoder."""
    kind_bias: Float[Array, "kinds A"] | None
    gates: dict[str, Gate]
    """By channel. One that has none is weighted 1, as in the paper."""
    log_temperature: Float[Array, " kinds"]


def init_params(
    key: Array, words: Array, encoders: dict[str, Encoder], answers: int, gated: dict[str, int], readout: int = 0
) -> Params:
    """`gated` gives the number of forms of each channel that has gates."""
    readout_key, output_key = jax.random.split(key)
    size = sum(encoder.size for encoder in encoders.values())
    has_states = any(not encoder.scores_answers for encoder in encoders.values())
    return Params(
        words=words,
        encoders=encoders,
        readout=init_dense(readout_key, size, readout) if readout else None,
        output=init_dense(output_key, readout or size, answers, gain=0.3) if has_states else None,
        kind_bias=jnp.zeros((len(Kind), answers)) if gated else None,
        gates={
            name: Gate(jnp.full((len(Kind), forms), 0.1, jnp.float32), jnp.zeros((size, forms)), jnp.zeros(forms))
            for name, forms in gated.items()
        },
        log_temperature=jnp.zeros(len(Kind)),
    )


def embed(words: Float[Array, "V E"], batch: Batch) -> dict[str, Array | None]:
    """For each encoder, the vectors of the words that it reads."""
    return {name: jax.tree.map(jnp.asarray(words).__getitem__, text.tokens) for name, text in batch.texts.items()}


def encode_states(params: Params, batch: Batch, vectors: dict, dtype: DTypeLike = jnp.float32) -> Float[Array, "Q D"]:
    """h: the states of all encoders, end to end in the order of their names. One with no text to read has zeros."""
    states = [
        encoder.states(batch.texts[name], vectors[name], dtype)
        if name in batch.texts
        else jnp.zeros((len(batch.kinds), encoder.size))
        for name, encoder in sorted(params.encoders.items())
    ]
    return jnp.concatenate([jnp.zeros((len(batch.kinds), 0)), *states], axis=-1)


def language_model(params: Params, batch: Batch, h: Float[Array, "Q D"], dtype: DTypeLike) -> Float[Array, "Q A"]:
    """log f = W h + b."""
    if params.output is None:
        return h if params.encoders else jnp.zeros((len(h), 1))
    logits = dense(params.output, jnp.tanh(dense(params.readout, h, dtype)) if params.readout else h, dtype)
    return logits if params.kind_bias is None else logits + _by_kind(params.kind_bias, batch)


def _by_kind(values: Float[Array, "kinds N"], batch: Batch) -> Float[Array, "Q N"]:
    # A product, not a gather, whose gradient would be a scatter of whole rows.
    return matmul(jax.nn.one_hot(batch.kinds, len(Kind)), values)


def gated_evidence(params: Params, tables: Tables, batch: Batch, h: Float[Array, "Q D"]) -> list[tuple[str, Evidence]]:
    """gate_k(h) log g_k for each form of each channel, with the channel's name."""
    own = own_counts(batch.left_out, tables)
    terms = []
    for channel in tables.channels:
        if channel.name not in batch.rows:
            continue
        arguments = tables.tables[channel.table], batch.rows[channel.name], own.get(channel.name)
        gates = jnp.ones((len(h), len(channel.forms)))
        if gate := params.gates.get(channel.name):
            size = jnp.log1p(row_totals(*arguments).max(-1, keepdims=True)) / 4 - 1
            gates = _by_kind(gate.constant, batch) + 0.01 * matmul(h, gate.from_state) + size * gate.from_size[None]
        for form, weight in zip(channel.forms, gates.T[..., None], strict=True):
            log_g = evidence(form, *arguments)
            terms.append((channel.name, Evidence(weight * log_g.dense, log_g.answers, weight * log_g.values)))
    return terms


def fuse(
    params: Params, tables: Tables, batch: Batch, h: Float[Array, "Q D"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "Q A"]:
    """The logits, before calibration."""
    logits = language_model(params, batch, h, dtype)
    terms = [term for _, term in gated_evidence(params, tables, batch, h)]
    if not terms:
        return logits
    dense_parts, answers, values = zip(*terms, strict=True)
    return Evidence(sum(dense_parts, logits), jnp.concatenate(answers, -1), jnp.concatenate(values, -1)).total()


def calibrated_logits(params: Params, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
    logits = fuse(params, tables, batch, encode_states(params, batch, embed(params.words, batch)))
    return logits * jnp.exp(-params.log_temperature)[batch.kinds, None]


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
    h = encode_states(params, batch, embed(params.words, batch))
    parts = {LANGUAGE_MODEL: language_model(params, batch, h, jnp.float32)}
    for name, term in gated_evidence(params, tables, batch, h):
        parts[name] = parts.get(name, 0) + term.total()
    return {name: part * jnp.exp(-params.log_temperature)[batch.kinds, None] for name, part in parts.items()}
