"""What a backbone or a detector makes of one image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from keras_vqa.backbones.grids import cell_shares


@dataclass(frozen=True)
class ImageFeatures:
    """One image, encoded.

    Attributes:
        regions: `(regions, width)`.
        boxes: `(regions, 4)`: left, top, right and bottom as shares of the photo's sides.
            All zero where the source gave none.
        pooled: `(width,)`: the backbone's own summary, or the regions' mean.
        patches: `(1 + patches, width)`: what a pretrained VQA model's questions attend to.
    """

    regions: np.ndarray
    boxes: np.ndarray
    pooled: np.ndarray
    patches: np.ndarray | None = None

    @classmethod
    def of_grid(cls, regions: np.ndarray, pooled: np.ndarray) -> "ImageFeatures":
        """Features whose regions are the cells of a square grid, row by row."""
        side = math.isqrt(len(regions))
        return cls(regions, grid_boxes(side, side), pooled)

    @classmethod
    def of_towers(cls, seen: Sequence["ImageFeatures"], grid: int) -> "ImageFeatures":
        """A VQA model's patches, with its companion's regions or else their own averages."""
        whole, *companions = seen
        if companions:
            return replace(companions[0], patches=whole.as_rows())
        side = math.isqrt(len(whole.regions))
        regions = cell_shares(side, min(grid or side, side)) @ whole.regions.astype("float32")
        pooled = whole.pooled.copy()  # A view would keep every patch in memory.
        return replace(cls.of_grid(regions.astype("float16"), pooled), patches=whole.as_rows())

    def as_rows(self) -> np.ndarray:
        """The pooled vector, and then the regions."""
        return np.vstack([self.pooled, self.regions])


def grid_boxes(rows: int, columns: int) -> np.ndarray:
    """The cells of a grid over the whole photo, row by row."""
    return _grid_boxes(rows, columns).copy()


@lru_cache(16)
def _grid_boxes(rows: int, columns: int) -> np.ndarray:
    row, column = np.divmod(np.arange(rows * columns), columns)
    edges = [column / columns, row / rows, (column + 1) / columns, (row + 1) / rows]
    return np.stack(edges, axis=1).astype("float32")
