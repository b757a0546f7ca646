"""The user's cache of what backbones have computed, an array a file."""

import errno
import hashlib
import io
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np

from keras_vqa.backbones.hub import pinned
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.errors import InputError
from keras_vqa.files import cache_folder, disk_full, replacing

_LAYOUT = 1  # Raise it when a change to a backbone's code changes what it gives.


def backbone_cache(encoder: EncoderId, root: Path | None = None) -> Path:
    """The folder for one backbone's weights, under `root` or in the user's cache."""
    key = f"{_LAYOUT} {encoder.name} {pinned(encoder).revision}"
    return (root or cache_folder()) / hashlib.sha256(key.encode()).hexdigest()[:16]


def check_writable(folder: Path) -> None:
    """Make a cache folder, or refuse before a backbone is loaded in vain."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(folder) from error
        raise InputError(
            f"The cache {folder} cannot be written: {error.strerror}. Set the environment "
            "variable XDG_CACHE_HOME to a folder that you can write to."
        ) from None


def write_entry(file: Path, array: np.ndarray, trailer: bytes = b"") -> None:
    """Keep an array as a NumPy file, with `trailer` as its last bytes."""
    with replacing(file) as temporary, temporary.open("wb") as stream:
        np.save(stream, np.ascontiguousarray(array))
        stream.write(trailer)


def read_entry(file: Path, trailer_bytes: int = 0) -> np.ndarray | None:
    """A kept array; None if it is missing, empty or cut short, and so must be computed again."""
    try:
        content = file.read_bytes()
        start = 10 + int.from_bytes(content[8:10], "little")
        shape, dtype = _header(content[:start])
        values = memoryview(content)[start : len(content) - trailer_bytes]
        return np.frombuffer(values, dtype).reshape(shape).copy()
    except (OSError, ValueError):
        return None


@lru_cache(16)
def _header(header: bytes) -> tuple[tuple[int, ...], np.dtype]:
    """Parsing it is most of the time of `np.load`, and a backbone's entries all have the same."""
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return shape, dtype
