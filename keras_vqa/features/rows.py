"""Reading rows of an HDF5 array straight from the file.

h5py holds one lock, and Python's, for every read. This takes neither, so threads read at once.
"""

import os
import threading
from bisect import bisect_right
from io import FileIO

import h5py
import numpy as np

_seeking = threading.Lock()


class Rows:
    """A two-dimensional array that lies in `file` uncompressed, in runs of whole rows.

    Args:
        runs: The first row of each, and its place in the file.
    """

    def __init__(self, file: FileIO, array: h5py.Dataset, runs: list[tuple[int, int]]) -> None:
        self._file, self._dtype, self._width = file, array.dtype, array.shape[1]
        self._row_bytes = self._width * array.dtype.itemsize
        self._starts = [*(row for row, _ in runs), len(array)]
        self._places = [place for _, place in runs]

    def __getitem__(self, rows: slice) -> np.ndarray:
        result = np.empty((rows.stop - rows.start, self._width), self._dtype)
        row, run = rows.start, bisect_right(self._starts, rows.start) - 1
        while row < rows.stop:
            stop = min(rows.stop, self._starts[run + 1])
            place = self._places[run] + (row - self._starts[run]) * self._row_bytes
            part = result[row - rows.start : stop - rows.start]
            if _read_into(part, self._file, place) != part.nbytes:
                raise EOFError
            row, run = stop, run + 1
        return result


def direct_rows(file: FileIO, array: h5py.Dataset) -> Rows | None:
    """None for an array that another program has laid out otherwise, by compressing it, say."""
    if array.chunks is None or array.chunks[1] != array.shape[1]:
        return None
    chunks: list[h5py.h5d.StoreInfo] = []
    array.id.chunk_iter(chunks.append)
    is_complete = len(chunks) * array.chunks[0] >= len(array)
    if array.id.get_create_plist().get_nfilters() or not is_complete:
        return None
    runs, end = [], None
    for chunk in sorted(chunks):
        if chunk.byte_offset != end:
            runs.append((chunk.chunk_offset[0], chunk.byte_offset))
        end = chunk.byte_offset + chunk.size
    return Rows(file, array, runs)


def _read_into(buffer: np.ndarray, file: FileIO, place: int) -> int | None:
    if hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [buffer.data], place)
    with _seeking:  # Windows has no positional read.
        file.seek(place)
        return file.readinto(buffer.data)
