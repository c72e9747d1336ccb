"""Settings of the whole process, which a command may change and a library may not."""

import ctypes
import gc
import os
import platform
import sys

from casejax.config import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER = -1
"""No threshold would do: the largest is 2 GB, and a pretrained encoder's step frees more."""


def keep_freed_memory() -> None:
    """Otherwise glibc unmaps each step's buffers, and the next step faults them in again."""
    if platform.system() == "Linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in (_M_TRIM_THRESHOLD, _NEVER), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1):
            mallopt(option, value)


def keep_stdout_for_results() -> None:
    """Sends to stderr what compiled libraries print. Gloo, which connects hosts' CPUs, would spoil the JSON."""
    results = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = os.fdopen(results, "w", encoding="utf-8")


def tune_process() -> None:
    """Call it before importing JAX. Whatever the user has set in the environment stands."""
    keep_freed_memory()
    # Importing JAX makes millions of objects that never die, and the collector would scan them again and again.
    gc.set_threshold(100_000)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "programs"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
