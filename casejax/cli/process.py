"""Settings of the whole process, which a command may change and a library may not."""

import gc
import os
import sys

from casejax.config import cache_folder
from casejax.support.memory import keep_freed_memory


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
