"""Faster forms of plain operations, each of which exists to suit one backend. No mathematics is defined here.

Each says what it gains, as `python -m benchmarks.shortcuts` measures it, and is tested against its plain form.
"""

from collections.abc import Callable
from typing import Any

import jax


def by_platform(*arguments: Any, cpu: Callable, accelerator: Callable) -> Any:
    """Chosen when the program is compiled. The tests replace it, to check an accelerator's values on a CPU."""
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)
