"""What training runs on."""

from pathlib import Path

import jax

_CPU_INFO = Path("/proc/cpuinfo")


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def resolve_precision(precision: str) -> str:
    """For "auto": bfloat16 on an accelerator, and on a CPU that Linux reports to multiply it natively."""
    if precision != "auto":
        return precision
    if has_accelerator() or (_CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()):
        return "bfloat16"
    return "float32"


def describe_devices() -> str:
    """Such as "4 x NVIDIA H100 on 2 hosts"."""
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}{hosts}"
