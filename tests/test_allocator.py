import os
import platform

import pytest

from tests.support import python

HOLE = """
import os, numpy as np
from keras_vqa import allocator
from keras_vqa.batches.serving import one_ahead
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
allocator.tune_process()
before = megabytes()
np.ones(200 * 2**20, "uint8")
print(megabytes() - before)
list(one_ahead(int, 2))
print(megabytes() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_until_a_batch_finds_the_process_grown(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MALLOC_")]:
        monkeypatch.delenv(name)
    kept, left = map(int, python("-c", HOLE).stdout.split())
    assert kept > 190
    assert left < 20
