"""Matrix products."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from casejax.model import backends

exact_matmul = functools.partial(jnp.matmul, precision="highest")


def matmul(a: Any, b: Any) -> Array:
    """`a @ b` at full precision, which an accelerator must be asked for.

    A CPU has it anyway, and under jax 0.12 asking makes its product with a vector slow. Not asking makes one question
    3.5 times as fast there.
    """
    if _is_with_a_vector(a, b):
        return backends.by_platform(a, b, cpu=jnp.matmul, accelerator=exact_matmul)
    return exact_matmul(a, b)


def _is_with_a_vector(a: Array, b: Array) -> bool:
    return a.size == a.shape[-1] or b.ndim == 1


def transpose(x: Array) -> Array:
    """`x.reshape(-1, x.shape[-1]).T`, made in blocks.

    Given a plain transpose as an operand, XLA's CPU backend multiplies bfloat16 in float32. Training gains 40%.
    """
    blocks = x.reshape(-1, math.gcd(x.size // x.shape[-1], 32), x.shape[-1])
    return jax.lax.optimization_barrier(blocks.transpose(2, 0, 1)).reshape(x.shape[-1], -1)
