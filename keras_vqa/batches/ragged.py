"""Rows of different lengths in one array."""

from collections.abc import Sequence
from itertools import chain

import numpy as np


class Ragged:
    """Rows of different lengths, end to end."""

    def __init__(self, rows: Sequence[Sequence[float]], dtype: str = "int32") -> None:
        self.lengths = np.fromiter(map(len, rows), int, len(rows))
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.values = np.fromiter(chain.from_iterable(rows), dtype, self.lengths.sum())

    def gather(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every value of `rows`: which of them it is in, its place there, and itself."""
        lengths = self.lengths[rows]
        owner, place = np.repeat(np.arange(len(rows)), lengths), ranges(lengths)
        return owner, place, self.values[self.starts[rows][owner] + place]


def ranges(sizes: np.ndarray) -> np.ndarray:
    """`0..size-1` for each size, end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
