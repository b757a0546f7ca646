"""Whether layers are being traced for ONNX or LiteRT, where two of them take another form."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_converting = ContextVar("converting", default=False)


@contextmanager
def converting() -> Iterator[None]:
    """Within it, this thread's layers need no gradients, and a pack has one question in a lane."""
    token = _converting.set(True)
    try:
        yield
    finally:
        _converting.reset(token)


def is_converting() -> bool:
    return _converting.get()
