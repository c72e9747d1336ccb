"""One jitted, donated step: the fused loss, its gradient over all devices, and the update."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from casejax.model.batch import Examples
from casejax.model.channels import Tables
from casejax.model.fusion import Params, embed
from casejax.model.loss import cloze_loss
from casejax.training.mesh import AXIS, compiler_options
from casejax.training.rows import row_adagrad

_ADAM = optax.scale_by_adam()
_GATE_PACE = 10.0


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that a step depends on, other than arrays."""

    learning_rate: Callable[[Array], Any]
    dropout: float = 0.0
    dtype: Any = jnp.float32
    word_rows_only: bool = True
    """Whether word vectors take `row_adagrad`, rather than Adam over the whole table."""
    seed: int = 0
    resting: frozenset[str] = frozenset()
    """The encoders that sit this stage out."""
    word_pace: float = 1.0
    """The learning rate of `row_adagrad`, as a multiple of Adam's."""


class State(struct.PyTreeNode):
    params: Params
    adam: optax.OptState
    word_sums: Float[Array, " V"]
    step: Int[Array, ""]


def _for_adam(params: Params, recipe: Recipe) -> Params:
    """`params` with None for all that Adam leaves alone."""
    encoders = {
        name: None if name in recipe.resting else encoder.replace(**dict.fromkeys(encoder.frozen))
        for name, encoder in params.encoders.items()
    }
    return params.replace(encoders=encoders, words=None if recipe.word_rows_only else params.words)


def _completed(part: Params, whole: Params) -> Params:
    return jax.tree.map(lambda new, old: old if new is None else new, part, whole, is_leaf=lambda x: x is None)


def init_state(params: Params, recipe: Recipe) -> State:
    return State(params, _ADAM.init(_for_adam(params, recipe)), jnp.zeros(len(params.words)), jnp.zeros((), jnp.int32))


def _paced(updates: Params) -> Params:
    """Gates are few and must travel far. An encoder sets its own pace."""
    scale = optax.tree.scale
    return updates.replace(
        encoders={name: encoder and scale(encoder.pace, encoder) for name, encoder in updates.encoders.items()},
        gates=scale(_GATE_PACE, updates.gates),
    )


def make_step(recipe: Recipe, mesh: Mesh) -> Callable[[State, Tables, Examples], tuple[State, Float[Array, ""]]]:
    """The step returns the new state and the mean loss. Each array of its examples leads with a device axis."""

    def from_all(collective: Callable, tree: Any) -> Any:
        return collective(tree, AXIS) if mesh.size > 1 else tree

    def step(state: State, tables: Tables, shard: Examples) -> tuple[State, Array]:
        examples = jax.tree.map(lambda x: x[0], shard)
        params, batch = state.params, examples.batch
        examples = examples.replace(weights=examples.weights / from_all(jax.lax.psum, examples.weights.sum()))
        seed = state.step.astype(jnp.uint32) + jnp.uint32(recipe.seed * 0x9E3779B1 % 2**32)

        def loss_of(trained: Params, vectors: dict) -> Array:
            params = _completed(trained, state.params)
            vectors = vectors if recipe.word_rows_only else embed(params.words, batch)
            return cloze_loss(params, vectors, tables, examples, seed, rate=recipe.dropout, dtype=recipe.dtype)

        loss, (gradients, d_vectors) = jax.value_and_grad(loss_of, (0, 1))(
            _for_adam(params, recipe), embed(params.words, batch)
        )
        loss, gradients = from_all(jax.lax.psum, (loss, gradients))
        rate = recipe.learning_rate(state.step)
        updates, adam = _ADAM.update(gradients, state.adam)
        updated = _completed(optax.tree.add_scale(_for_adam(params, recipe), -rate, _paced(updates)), params)

        words, sums = params.words, state.word_sums
        if recipe.word_rows_only:
            tokens = {name: text.tokens for name, text in batch.texts.items()}
            for pair in zip(jax.tree.leaves(tokens), jax.tree.leaves(d_vectors), strict=True):
                rows, d_rows = from_all(jax.lax.all_gather, pair)
                words, sums = row_adagrad(words, sums, rows, d_rows, recipe.word_pace * rate)
            updated = updated.replace(words=words)
        return State(updated, adam, sums, state.step + 1), loss

    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    on_mesh = jax.shard_map(step, mesh=mesh, in_specs=(whole, whole, split), out_specs=whole, check_vma=False)
    return jax.jit(on_mesh, donate_argnums=0, compiler_options=compiler_options())
