"""From any system's logits to calibrated probabilities."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from casejax.errors import InputError
from casejax.model.backends.top_k import top_k
from casejax.model.batch import Batch, by_kind
from casejax.model.case import LanguageModel
from casejax.model.params import Params
from casejax.model.sparse import Tables


@jax.jit
def predict(params: Params, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
    """log P(answer | text, tags), for each question of a batch from `Model.encode`.

    It is ordinary JAX: it composes with `jit`, `vmap`, `scan` and meshes, and has derivatives in `params` in both
    modes and to any order. The tables are constants to it.
    """

    def log_probs(batch: Batch, params: Params, tables: Tables) -> Array:
        logits = params.logits(tables, batch)
        scale = inverse_temperature(params, batch, logits - logits.max(-1, keepdims=True))
        return jax.nn.log_softmax(logits * scale)

    return _for_each_question(log_probs, batch, params, tables)


@jax.jit
def states(params: Params, batch: Batch) -> Float[Array, "Q D"]:
    """h: the vector from which the language model scores answers, for each question of a batch."""
    if not isinstance(params, LanguageModel):
        raise InputError("this system has no language model, and so no states")
    return _for_each_question(lambda batch, params: params.states(batch), batch, params)


def _for_each_question(function: Callable[..., Array], batch: Batch, *arguments: object) -> Array:
    """Calls a function of a whole batch on one question, as under `vmap`, or on a batch with explicit sharding."""
    if not batch.kinds.ndim:
        return function(batch[None], *arguments)[0]
    sharding = jax.typeof(batch.kinds).sharding
    if sharding.mesh.explicit_axes:  # explicit axes would need an annotation on every gather
        out_sharding = sharding.update(spec=jax.P(*sharding.spec, None))
        return jax.sharding.auto_axes(function)(batch, *arguments, out_sharding=out_sharding)
    return function(batch, *arguments)


def inverse_temperature(params: Params, batch: Batch, shifted: Float[Array, "Q A"]) -> Float[Array, "Q 1"]:
    """From the logits less their maximum. The log-temperature is linear in the uncalibrated top probability.

    One temperature would leave a model too sure of likely answers and too shy of unlikely ones.
    """
    top_probability = 1 / jnp.exp(shifted).sum(-1, keepdims=True)
    at_zero, at_one = jnp.split(by_kind(params.log_temperature, batch).astype(shifted.dtype), 2, axis=-1)
    return jnp.exp(-at_zero - (at_one - at_zero) * top_probability)


@jax.jit
def calibrated_terms(params: Params, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
    """`Params.terms`, each at the temperature of their sum."""
    terms = params.terms(tables, batch)
    logits = jnp.stack(list(terms.values())).sum(0)
    scale = inverse_temperature(params, batch, logits - logits.max(-1, keepdims=True))
    return {name: term * scale for name, term in terms.items()}


class Ranking(NamedTuple):
    answers: Int[Array, "Q k"]
    probabilities: Float[Array, "Q k"]
    ranks: Int[Array, " Q"] | None
    """The right answer's, from 1; of equals, the earlier answer wins. 0 if it is no candidate, or a logit is NaN."""


def best_answers(
    params: Params,
    tables: Tables,
    batch: Batch,
    k: int,
    right: Int[Array, " Q"] | None = None,
    shortlist: Bool[Array, " A"] | None = None,
) -> Ranking:
    """The top `k` of `predict`, in fewer passes over the answers. With a `shortlist`, those share the probability."""
    logits, calibrate = params.logits(tables, batch), functools.partial(inverse_temperature, params, batch)
    if shortlist is None:
        return rank(logits, k, right, calibrate)
    calibrated = logits * calibrate(logits - logits.max(-1, keepdims=True))
    return rank(jnp.where(shortlist[None], calibrated, -jnp.inf), k, right)


def rank(
    logits: Float[Array, "Q A"],
    k: int,
    right: Int[Array, " Q"] | None = None,
    calibrate: Callable[[Array], Float[Array, "Q 1"]] | None = None,
) -> Ranking:
    """`right` has -1 for no candidate. `calibrate` is `inverse_temperature`: it changes no order, so it comes last."""
    best, answers = top_k(logits, min(k, logits.shape[-1]))
    top = best[:, :1]
    scale = calibrate(logits - top) if calibrate else jnp.ones_like(top)
    probabilities = jnp.exp((best - top) * scale) / jnp.exp((logits - top) * scale).sum(-1, keepdims=True)
    if right is None:
        return Ranking(answers, probabilities, None)
    of_right = jnp.take_along_axis(logits, right[:, None], -1)
    is_earlier = jnp.arange(logits.shape[-1], dtype=right.dtype)[None] < right[:, None]
    ahead = (logits > of_right) | ((logits == of_right) & is_earlier)
    is_ranked = (right >= 0) & ~jnp.isnan(probabilities[:, 0])
    return Ranking(answers, probabilities, jnp.where(is_ranked, 1 + ahead.sum(-1), 0))
