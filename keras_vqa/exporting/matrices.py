"""A converted graph's matrices, and the ways to hold one."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Protocol

import numpy as np

_SMALLEST_MATRIX = 512  # Numbers. Fewer are not worth a scale for each column.


class Precision(Enum):
    """How a matrix is held and used."""

    INT8 = "multiplied in 8 bits"
    STORED = "stored in 8 bits and used in float32"
    FLOAT = "left in float32"


Plan = Mapping[str, Precision]


class Converted(Protocol):
    """A graph in one format.

    Attributes:
        matrices: The shape of each weight that can be quantised, in the order of their use.
        multiplied: Those that the format can also multiply in 8 bits.
    """

    matrices: dict[str, tuple[int, ...]]
    multiplied: set[str]

    def write(self, path: Path, plan: Plan) -> None:
        """Write the graph's file. A matrix that `plan` leaves out stays float32."""


def is_matrix(shape: Sequence[int] | None) -> bool:
    """Whether a weight of this shape is worth quantising."""
    sizes = [int(size) for size in (() if shape is None else shape) if size > 1]
    return len(sizes) > 1 and math.prod(sizes) >= _SMALLEST_MATRIX


def entry_axis(shape: Sequence[int]) -> int:
    """The axis that counts a table's entries, or a convolution's filters."""
    return next(axis for axis, size in enumerate(shape) if size > 1)


def in_8_bits(values: np.ndarray, axis: int, top: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers from `-top` to `top`, and the scales of each place along `axis`.

    The scales have all the axes of `values`, so that the two multiply.
    """
    others = tuple(at for at in range(values.ndim) if at != axis % values.ndim)
    scales = np.maximum(np.abs(values).max(axis=others, keepdims=True), 1e-20) / np.float32(top)
    return np.rint(values / scales).astype("int8"), scales
