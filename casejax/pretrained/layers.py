"""The layers that all pretrained encoders are built of. Here R rows hold T word pieces each, and S of them ask."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from casejax.model.layers import Dense, matmul


class Norm(struct.PyTreeNode):
    scale: Float[Array, " D"]
    bias: Float[Array, " D"]


def layer_norm(norm: Norm, x: Float[Array, "... D"], epsilon: float) -> Float[Array, "... D"]:
    x = x - x.mean(-1, keepdims=True)
    x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon)
    return x * jnp.broadcast_to(norm.scale, x.shape) + jnp.broadcast_to(norm.bias, x.shape)


def gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which is up to four times slower on a CPU.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def attention(
    queries: Float[Array, "R*S D"],
    keys: Float[Array, "R*T D"],
    values: Float[Array, "R*T D"],
    visible: Bool[Array, "R S T"],
    heads: int,
) -> Float[Array, "R*S D"]:
    """softmax(Q K' / sqrt(d)) V, for each row and head."""
    size = queries.shape[-1] // heads
    q, k, v = (x.reshape(len(visible), -1, heads, size).swapaxes(1, 2) for x in (queries, keys, values))
    scores = jnp.where(visible[:, None], matmul(q, k.mT) * size**-0.5, -1e30)
    return matmul(jax.nn.softmax(scores), v).swapaxes(1, 2).reshape(queries.shape)


class HeadLayer(struct.PyTreeNode):
    """The hidden layer of a masked language model's head."""

    hidden: Dense
    norm: Norm


def zeros(*shape: int) -> Array:
    return jnp.zeros(shape, jnp.float32)


def empty_dense(inputs: int, outputs: int, *stack: int) -> Dense:
    return Dense(zeros(*stack, inputs, outputs), zeros(*stack, outputs))


def empty_norm(width: int, *stack: int) -> Norm:
    return Norm(zeros(*stack, width), zeros(*stack, width))


def empty_head_layer(width: int) -> HeadLayer:
    return HeadLayer(empty_dense(width, width), empty_norm(width))
