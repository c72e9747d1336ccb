import platform
import subprocess
import sys

import pytest

_FAULTS_ON_REUSE = """
import resource
import numpy as np
from casejax.cli.process import keep_freed_memory

def faults_after_a_step():
    np.empty(3 * 2**30, np.uint8)[:: 2**24] = 1
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

keep_freed_memory()
first = faults_after_a_step()
print(faults_after_a_step() - first)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_a_buffer_of_gigabytes_is_reused_without_page_faults():
    faults = subprocess.run([sys.executable, "-c", _FAULTS_ON_REUSE], capture_output=True, check=True).stdout
    assert int(faults) < 100
