"""Options for casejax's own outermost `jit`s."""

import functools
from typing import Any

import jax
import numpy as np

from casejax.support.progress import log

_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
"""By default XLA uses half of each AVX-512 register. Bulk prediction gains 9%."""


@functools.cache
def compiler_options() -> dict[str, Any]:
    """Empty where they do not apply, or where this XLA does not know them."""
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda x: x, compiler_options=_CPU_OPTIONS).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        log.info("this XLA does not take %s, so it may be slower", ", ".join(_CPU_OPTIONS))
        return {}
    return _CPU_OPTIONS
