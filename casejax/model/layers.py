"""Products, dense layers and dropout."""

import functools
import math

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int


def matmul(a: Array, b: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """`a @ b` with operands rounded to `dtype` and a float32 result. Mixed precision happens here and nowhere else."""
    if dtype != jnp.float32:
        return _rounded_matmul(a, b, dtype)
    exact = functools.partial(jnp.matmul, precision="highest")
    # A CPU keeps float32 anyway, and in jax 0.12 "highest" makes its product with a vector ten times slower.
    if a.size == a.shape[-1] or b.ndim == 1:
        return jax.lax.platform_dependent(a, b, cpu=jnp.matmul, default=exact)
    return exact(a, b)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _rounded_matmul(a: Array, b: Array, dtype: DTypeLike) -> Array:
    return jnp.matmul(a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


def _rounded_backward(dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # Left to autodiff, the cotangent stays float32 and both products lose their speed.
    a, b = operands
    d_a = _rounded_matmul(cotangent, _transposed(b.astype(dtype)), dtype)
    d_b = _rounded_matmul(_transposed(a.astype(dtype)), cotangent.reshape(-1, b.shape[-1]), dtype)
    return d_a.astype(a.dtype), d_b.astype(b.dtype)


def _transposed(x: Array) -> Array:
    # Given an operand that is a plain transpose, XLA's CPU backend multiplies in float32. One made in blocks is not.
    blocks = x.reshape(-1, math.gcd(x.size // x.shape[-1], 32), x.shape[-1])
    return jax.lax.optimization_barrier(blocks.transpose(2, 0, 1)).reshape(x.shape[-1], -1)


_rounded_matmul.defvjp(lambda a, b, dtype: (_rounded_matmul(a, b, dtype), (a, b)), _rounded_backward)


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
