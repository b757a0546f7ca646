import gc
import os
import platform

import pytest

from keras_vqa import allocator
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


def test_the_collector_is_left_alone_without_the_opt_in(monkeypatch):
    for is_tuned in (False, True):
        monkeypatch.setattr(allocator, "_is_tuned", is_tuned)
        with allocator.collection_paused():
            assert gc.isenabled() != is_tuned
        assert gc.isenabled()


STARTUP = """
import os, sys
from keras_vqa.startup import configure_libraries, quiet_startup
configure_libraries()
with quiet_startup():
    os.write(2, b"native chatter\\n")
    print("Python's warning", file=sys.stderr)
os.write(2, b"a later native error\\n")
print(os.environ["TF_FORCE_GPU_ALLOW_GROWTH"], os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"])
"""


def test_a_process_of_ours_hides_only_native_start_up_and_lets_gpu_memory_grow(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    result = python("-c", STARTUP, environment={"XLA_PYTHON_CLIENT_PREALLOCATE": "the user's"})
    assert result.stderr.splitlines() == ["Python's warning", "a later native error"]
    assert result.stdout == "true the user's\n"
