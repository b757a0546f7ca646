"""Starting Keras in a process of our own: a command, or a child that trains one model.

The library calls none of this in its user's process.
"""

import faulthandler
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_debugging() -> bool:
    """Whether the user has asked for tracebacks and for the libraries' own messages."""
    return bool(os.environ.get("KERAS_VQA_DEBUG"))


def configure_libraries() -> None:
    """Choose what the user has not. Call it before Keras is imported."""
    # Either back end would take nearly all of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if is_debugging():
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    # With a descriptor of their own, Python's messages and a crash show within `quiet_startup`.
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    faulthandler.enable(sys.stderr)


@contextmanager
def quiet_startup() -> Iterator[None]:
    """Drop what native libraries print while they load, some of which no setting turns off."""
    stderr = os.dup(2)
    try:
        if not is_debugging():
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
