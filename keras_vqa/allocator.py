"""Spending less time on managing memory, in a process whose owner has asked for it."""

import atexit
import ctypes
import gc
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SUDDEN_GROWTH = 2**27

_usual_bytes: int | None = None  # None while glibc is left alone.
_is_tuned = False


def tune_process() -> None:
    """Tune this process's allocator and garbage collector for training and predicting.

    The command line does so; the library never does by itself, since it lasts until the process
    ends. Call it first in a script, before Keras starts its threads. Child processes follow it.

    Example:
        ```python
        keras_vqa.tune_process()
        ```
    """
    global _is_tuned
    if not _is_tuned:
        _is_tuned = True
        keep_freed_memory()
        collect_seldom()


def is_tuned() -> bool:
    """Whether `tune_process` has been called."""
    return _is_tuned


@cache
def keep_freed_memory() -> None:
    """Tell glibc to reuse large blocks. It is left alone if the user tunes it with MALLOC_*.

    XLA asks for its scratch space anew at each step, and glibc by default maps and unmaps such
    blocks, so that every page is faulted in again: up to a third of a step's time on a CPU.
    """
    global _usual_bytes
    if platform.libc_ver()[0] == "glibc" and not any(v.startswith("MALLOC_") for v in os.environ):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # Other threads' arenas cannot hold a block over 64 MB.
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        _usual_bytes = 0


def release_unused_memory() -> None:
    """Give back what `keep_freed_memory` has kept, if the process has grown since the last step.

    A small block that lands in the freed scratch space forces the next step to take a new one,
    and the heap would grow by as much each time.
    """
    global _usual_bytes
    if _usual_bytes is None:
        return
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    if resident > _usual_bytes + _SUDDEN_GROWTH:
        ctypes.CDLL(None).malloc_trim(0)
        resident = (resident + _usual_bytes) // 2  # Growth that lasts soon becomes usual.
    _usual_bytes = resident


@contextmanager
def collection_paused() -> Iterator[None]:
    """For making millions of objects that all stay, which Python would search again and again.

    It does nothing without `tune_process`.
    """
    pauses = _is_tuned and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def collect_seldom() -> None:
    """For a process of our own. Loading and unloading TensorFlow's objects gets 2 s shorter."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
