"""The train step: the fused loss, its gradient over all devices, and the update; and a jitted scan of many steps."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from casejax.model.backends.compiler import compiler_options
from casejax.model.batch import Examples
from casejax.model.case import LanguageModel
from casejax.model.layers import matmul
from casejax.model.sparse import Tables
from casejax.training.answer_features import with_answer_features
from casejax.training.batches import Batches, Chunk
from casejax.training.gradients import bfloat16_matmul, for_training
from casejax.training.loss import cloze_loss, tokens_of, word_vectors
from casejax.training.mesh import AXIS
from casejax.training.optimizer import grouped_adam, row_adagrad


@dataclasses.dataclass(frozen=True)
class StepConfig:
    """All that a step depends on, other than arrays."""

    schedule: optax.Schedule
    multipliers: Any
    """From `rate_multipliers`. If the word vectors have none, they take `row_adagrad`."""
    adagrad_multiplier: float
    dropout_rate: float
    precision: str
    seed: int
    feature_words: np.ndarray | None = None
    """Given these, similar answers learn from one another: see `answer_features`."""

    @property
    def optimizer(self) -> optax.GradientTransformation:
        adam = grouped_adam(self.schedule, self.multipliers)
        if self.feature_words is None:
            return adam
        product = bfloat16_matmul if self.precision == "bfloat16" else matmul
        return with_answer_features(adam, self.schedule, self.feature_words, product)


class State(struct.PyTreeNode):
    params: LanguageModel
    optimizer: optax.OptState
    adagrad_sums: Float[Array, " V"]
    step: Int[Array, ""]


def init_state(params: LanguageModel, config: StepConfig) -> State:
    sums = jnp.zeros(len(params.words), jnp.float32)
    return State(params, config.optimizer.init(params), sums, jnp.zeros((), jnp.int32))


def make_steps(
    batches: Batches, config: StepConfig, mesh: Mesh
) -> Callable[[State, Tables, Chunk, Int[Array, "steps devices sentences"]], tuple[State, Float[Array, " steps"]]]:
    """A function that trains on rows of `batches.sentences`. It donates the state, and returns each step's loss."""
    step = _make_step(config, mesh)

    def steps(state: State, tables: Tables, chunk: Chunk, sentences: Array) -> tuple[State, Array]:
        return jax.lax.scan(lambda state, shard: step(state, tables, batches.gather(chunk, shard[0])), state, sentences)

    copied, split = jax.P(), jax.P(None, AXIS)
    specs: Any = {"in_specs": (copied, copied, copied, split), "out_specs": copied, "check_vma": False}
    return jax.jit(jax.shard_map(steps, mesh=mesh, **specs), donate_argnums=0, compiler_options=compiler_options())


def _make_step(config: StepConfig, mesh: Mesh) -> Callable[[State, Tables, Examples], tuple[State, Float[Array, ""]]]:
    """As each device runs it, on its own shard."""
    adam_on_words = bool(config.multipliers.words)

    def over_devices(collective: Callable, tree: Any) -> Any:
        return collective(tree, AXIS) if mesh.size > 1 else tree

    def loss_of(params: LanguageModel, vectors: Any, tables: Tables, examples: Examples, step: Array) -> Array:
        if adam_on_words:
            vectors = word_vectors(params, examples.batch)
        params, tables = for_training((params, tables), config.precision)
        seed = step.astype(jnp.uint32) + jnp.uint32(config.seed * 0x9E3779B1 % 2**32)
        return cloze_loss(params, vectors, tables, examples, seed, config.dropout_rate)

    def summed(gradient: Array, multiplier: float) -> Array:
        """A frozen weight's gradient is never read, so the compiler drops the work behind it."""
        return over_devices(jax.lax.psum, gradient) if multiplier else jnp.zeros_like(gradient)

    def step(state: State, tables: Tables, examples: Examples) -> tuple[State, Array]:
        examples = examples.replace(weights=examples.weights / over_devices(jax.lax.psum, examples.weights.sum()))
        loss, (gradients, vector_gradients) = jax.value_and_grad(loss_of, (0, 1))(
            state.params, word_vectors(state.params, examples.batch), tables, examples, state.step
        )
        gradients = jax.tree.map(summed, gradients, config.multipliers)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its integer step with floats
            updates, optimizer = config.optimizer.update(gradients, state.optimizer)
            rate = jnp.asarray(config.adagrad_multiplier * config.schedule(state.step), jnp.float32)
        params: Any = optax.apply_updates(state.params, updates)

        words, sums = params.words, state.adagrad_sums
        if not adam_on_words:
            tokens = jax.tree.leaves(tokens_of(examples.batch))
            for rows, row_gradients in zip(tokens, jax.tree.leaves(vector_gradients), strict=True):
                rows, row_gradients = over_devices(jax.lax.all_gather, (rows, row_gradients))
                words, sums = row_adagrad(words, sums, rows, row_gradients, rate)
        return State(params.replace(words=words), optimizer, sums, state.step + 1), over_devices(jax.lax.psum, loss)

    return step
