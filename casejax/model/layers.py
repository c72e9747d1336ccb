"""Products, dense layers and dropout."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int


def matmul(a: Array, b: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """`a @ b` with operands rounded to `dtype` and a float32 result. Mixed precision happens here and nowhere else."""
    if dtype == jnp.float32:
        return jnp.matmul(a, b, precision="highest")
    return _rounded_matmul(a, b.astype(dtype))


@jax.custom_vjp
def _rounded_matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a.astype(b.dtype), b, preferred_element_type=jnp.float32)


def _rounded_backward(operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # Left to autodiff, the cotangent stays float32 and both products lose their speed.
    a, b = operands
    cotangent = cotangent.astype(b.dtype)
    flat_a, flat_cotangent = a.reshape(-1, a.shape[-1]), cotangent.reshape(-1, b.shape[-1])
    return _rounded_matmul(cotangent, b.T).astype(a.dtype), _rounded_matmul(flat_a.T, flat_cotangent).astype(b.dtype)


_rounded_matmul.defvjp(lambda a, b: (_rounded_matmul(a, b), (a, b)), _rounded_backward)


class Dense(struct.PyTreeNode):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]


def init_dense(key: Array, inputs: int, outputs: int, gain: float = 1.0) -> Dense:
    return Dense(gain * jax.random.normal(key, (inputs, outputs)) / max(inputs, 1) ** 0.5, jnp.zeros(outputs))


def dense(layer: Dense, x: Float[Array, "... inputs"], dtype: DTypeLike = jnp.float32) -> Float[Array, "... outputs"]:
    return matmul(x, layer.weight, dtype) + jnp.expand_dims(layer.bias, range(x.ndim - 1))


def dropout(x: Float[Array, "*items D"], names: Int[Array, " *items"], seed: ArrayLike, rate: float) -> Array:
    """Dropout whose mask is a hash of (seed, an item's name, unit), so neither packing nor sharding can change it."""
    if not rate:
        return x
    items = _scramble(names.astype(jnp.uint32) + _scramble(jnp.asarray(seed, jnp.uint32)))
    noise = _scramble(items[..., None] + jax.lax.broadcasted_iota(jnp.uint32, x.shape, x.ndim - 1))
    return jnp.where(noise >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
