import platform
import subprocess
import sys

import pytest

_FAULTS_ON_REUSE = """
import resource
import numpy as np
from casejax.support.memory import keep_freed_memory

def faults_after_a_step():
    np.empty(3 * 2**30, np.uint8)[:: 2**24] = 1
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

keep_freed_memory()
first = faults_after_a_step()
print(faults_after_a_step() - first)
"""

_MEGABYTES_RELEASED = """
from pathlib import Path
import resource
import numpy as np
from casejax.support.memory import keep_freed_memory, release_freed_memory

def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 2**20

keep_freed_memory()
buffer, after_it = np.ones(2**28, np.uint8), np.ones(2**26, np.uint8)
del buffer
before = resident()
release_freed_memory()
print(before - resident())
"""

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")


def printed_by(program):
    return int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)


def test_a_buffer_of_gigabytes_is_reused_without_page_faults():
    assert printed_by(_FAULTS_ON_REUSE) < 100


def test_a_freed_buffer_in_the_middle_of_the_heap_can_be_released():
    assert printed_by(_MEGABYTES_RELEASED) > 250
