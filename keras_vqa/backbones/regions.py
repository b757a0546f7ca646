"""What a backbone or a detector makes of one image."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class ImageFeatures:
    """One image, encoded.

    Attributes:
        regions: `(regions, width)`.
        boxes: `(regions, 4)`: left, top, right and bottom as shares of the photo's sides.
            All zero where the source gave none.
        pooled: `(width,)`: the backbone's own summary, or the regions' mean.
    """

    regions: np.ndarray
    boxes: np.ndarray
    pooled: np.ndarray

    @classmethod
    def of_grid(cls, regions: np.ndarray, pooled: np.ndarray) -> "ImageFeatures":
        """Features whose regions are the cells of a square grid, row by row."""
        side = math.isqrt(len(regions))
        return cls(regions, grid_boxes(side, side), pooled)


def grid_boxes(rows: int, columns: int) -> np.ndarray:
    """The cells of a grid over the whole photo, row by row."""
    return _grid_boxes(rows, columns).copy()


@lru_cache(16)
def _grid_boxes(rows: int, columns: int) -> np.ndarray:
    row, column = np.divmod(np.arange(rows * columns), columns)
    edges = [column / columns, row / rows, (column + 1) / columns, (row + 1) / rows]
    return np.stack(edges, axis=1).astype("float32")
