"""Dealing questions into plain batches, with a row for each."""

import math
from functools import lru_cache

import numpy as np

from keras_vqa.batches.packing import Layout


class RowDealer:
    """Lays out batches, each a function of the seed, the epoch and the step alone.

    Args:
        images: Each question's image, numbered from 0.
        batch_size: The rows in a batch; the last may have fewer.
        multiple_of: If given, all batches have one size, which is a multiple of this. A few
            questions then come twice in an epoch.
    """

    def __init__(
        self, images: np.ndarray, batch_size: int, seed: int, multiple_of: int | None = None
    ) -> None:
        self._images, self._size = images, batch_size
        self.num_batches = math.ceil(len(images) / batch_size)
        count = len(images)
        if multiple_of:
            self._size = multiple_of * math.ceil(count / self.num_batches / multiple_of)
            count = self._size * self.num_batches

        @lru_cache(maxsize=2)
        def order(epoch: int | None) -> np.ndarray:
            if epoch is None:
                return np.resize(np.arange(len(images)), count)
            return np.resize(
                np.random.default_rng([seed, 1, epoch]).permutation(len(images)), count
            )

        self._order = order

    def batch(self, step: int, epoch: int | None) -> Layout:
        """A batch in training order, or with None in the questions' own."""
        questions = self._order(epoch)[step * self._size : (step + 1) * self._size]
        return Layout(self._images[questions], questions, np.arange(len(questions)))
