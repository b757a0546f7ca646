"""Reading a file that may be gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from keras_vqa.errors import InputError
from keras_vqa.files import PathLike

_BUFFER_BYTES = 2**22  # A row of features is a line of 400 KB.


@contextmanager
def open_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary stream for a `with` block, decompressed if the file's content is gzip.

    Reading a gzipped file that is cut short or damaged raises `InputError`.
    """
    with io.BufferedReader(io.FileIO(path), _BUFFER_BYTES) as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        try:
            with gzip.open(file) as stream:
                yield cast(BinaryIO, stream)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is cut short or damaged: {error}") from None
