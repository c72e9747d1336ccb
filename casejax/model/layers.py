"""Dense layers."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from casejax.model.backends.products import matmul

__all__ = ["Dense", "HiddenLayer", "Identity", "init_dense", "matmul"]


class Dense(struct.PyTreeNode):
    """x W + b."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    product: Callable[[Array, Array], Array] = struct.field(pytree_node=False, default=matmul)
    """For mixed precision, training puts in one that rounds its operands."""

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return self.product(x, self.weight) + jnp.expand_dims(self.bias, range(x.ndim - 1))


class HiddenLayer(Dense):
    """gelu(x W + b)."""

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return jax.nn.gelu(super().__call__(x))


class Identity(struct.PyTreeNode):
    """Stands where a layer could."""

    def __call__(self, x: Array) -> Array:
        return x


def init_dense(key: Array, inputs: int, outputs: int, gain: float = 1.0) -> Dense:
    weight = gain * jax.random.normal(key, (inputs, outputs), jnp.float32) / max(inputs, 1) ** 0.5
    return Dense(weight, jnp.zeros(outputs, jnp.float32))
