"""Asking glibc's allocator to keep freed memory, and to give it back. Other allocators are left alone."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER = -1
"""No threshold would do: the largest is 2 GB, and a pretrained encoder's step frees more."""


def keep_freed_memory() -> None:
    """Otherwise glibc unmaps each step's buffers, and the next step faults them in again."""
    for option, value in (_M_TRIM_THRESHOLD, _NEVER), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1):
        _call_glibc("mallopt", option, value)


def release_freed_memory() -> None:
    """Once a small object lands in a step's freed buffer, the next step needs a new one, and the old one lies idle."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if platform.system() == "Linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
