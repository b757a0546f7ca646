"""What every source of image features offers."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.photos.names import ImageId, ImageIndex

_FINGERPRINTED_IMAGES = 5_000


@dataclass(frozen=True)
class ImageFeatures:
    """One image, encoded.

    Attributes:
        regions: `(regions, width)`.
        boxes: `(regions, 4)`: left, top, right and bottom as shares of the photo's sides.
            All zero where the source gave none.
        pooled: `(width,)`: the encoder's own summary, or the regions' mean.
    """

    regions: np.ndarray
    boxes: np.ndarray
    pooled: np.ndarray

    @classmethod
    def of_grid(cls, regions: np.ndarray, pooled: np.ndarray) -> "ImageFeatures":
        side = math.isqrt(len(regions))
        return cls(regions, grid_boxes(side, side), pooled)


class FeatureSource(ABC):
    """Features by image id, read on demand."""

    encoder: EncoderId
    width: int
    index: ImageIndex

    @abstractmethod
    def __getitem__(self, image_id: ImageId) -> ImageFeatures: ...

    def max_regions(self, image_ids: Iterable[str]) -> int:
        """The most regions that any of these images has. Missing images raise `InputError`."""
        return len(self[self.index.names[min(self.index.positions(image_ids).values())]].regions)

    def fingerprint(self, image_ids: Sequence[str]) -> str:
        """A digest of these images' features, or of an even sample of a large set's."""
        digest = hashlib.sha256()
        for image_id in image_ids[:: 1 + len(image_ids) // _FINGERPRINTED_IMAGES]:
            digest.update(self[image_id].pooled.tobytes())
        return digest.hexdigest()


class OneImage(FeatureSource):
    """The features of a single image, named `photo`."""

    def __init__(self, image: ImageFeatures, encoder: EncoderId) -> None:
        self.encoder, self.width = encoder, image.regions.shape[1]
        self.index, self._image = ImageIndex(["photo"], "the photo"), image

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        return self._image


def grid_boxes(rows: int, columns: int) -> np.ndarray:
    """The cells of a grid over the whole photo, row by row."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    edges = [column / columns, row / rows, (column + 1) / columns, (row + 1) / rows]
    return np.stack(edges, axis=1).astype("float32")
