"""Square grids of cells, resized by matrices."""

import math

import numpy as np


def cell_shares(old: int, new: int) -> np.ndarray:
    """`(new², old²)` weights that average a grid's cells by overlap, so each box is exact."""
    fine = np.repeat(np.eye(old, dtype="float32"), new, axis=0)
    shares = fine.reshape(new, old, old).mean(axis=1)
    return np.kron(shares, shares)


def resize_positions(positions: np.ndarray, new: int) -> np.ndarray:
    """`(old², width)` position embeddings to `(new², width)`, with PyTorch's cubic kernel."""
    old = math.isqrt(len(positions))
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x = np.abs(centres[:, None] - taps)
    cubic = np.where(x <= 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
    shares = np.einsum("nt,nto->no", cubic, np.eye(old)[taps.clip(0, old - 1)])
    return np.kron(shares, shares) @ positions
