"""What every source of image features offers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.regions import ImageFeatures, grid_boxes
from keras_vqa.errors import InputError
from keras_vqa.photos.index import ImageIndex
from keras_vqa.photos.names import ImageId

__all__ = ["FeatureSource", "ImageFeatures", "OneImage", "content_key", "grid_boxes"]

KEY_BYTES = 16
_FINGERPRINTED_IMAGES = 5_000


class FeatureSource(ABC):
    """Features by image id, read on demand, from any number of threads.

    Attributes:
        encoder: Which backbone or detector made them.
        width: The length of a region's vector.
        index: The images' names.
    """

    encoder: EncoderId
    width: int
    index: ImageIndex

    @abstractmethod
    def __getitem__(self, image_id: ImageId) -> ImageFeatures: ...

    def regions(self, image_id: ImageId) -> np.ndarray:
        """`self[image_id].regions`, without reading the rest where that is quicker."""
        return self.without_patches(image_id).regions

    def without_patches(self, image_id: ImageId) -> ImageFeatures:
        """`self[image_id]`, without reading the patches, which are most of it."""
        return self[image_id]

    def patches(self, image_id: ImageId) -> np.ndarray:
        """`self[image_id].patches`, which a pretrained VQA model needs."""
        if (patches := self[image_id].patches) is None:
            raise InputError(
                f"The features of {self.index.place} lack the patches that {self.encoder} reads. "
                "Give the photos, or a store that `extract` made."
            )
        return patches

    def max_regions(self, image_ids: Iterable[str]) -> int:
        """The most regions that any of these images has. Missing images raise `InputError`."""
        return len(self.regions(self.index.names[min(self.index.positions(image_ids).values())]))

    def content_key(self, image_id: ImageId) -> bytes:
        """Equal for copies of one photo, whatever their names, and different otherwise.

        It is a digest of the pixels that the backbone saw, and so the same on every machine.
        Where those are not known, it is a digest of the features.
        """
        return content_key(self[image_id])

    def fingerprint(self, image_ids: Sequence[str]) -> str:
        """A digest of these images' features, or of an even sample of a large set's."""
        digest = hashlib.sha256()
        for image_id in image_ids[:: 1 + len(image_ids) // _FINGERPRINTED_IMAGES]:
            digest.update(self.without_patches(image_id).pooled.tobytes())
        return digest.hexdigest()

    def signature(self) -> str:
        """Statistics that tell a detector's unnamed features; empty if `encoder` tells them."""
        return ""


class OneImage(FeatureSource):
    """The features of a single image, named `photo`."""

    def __init__(self, image: ImageFeatures, encoder: EncoderId) -> None:
        self.encoder, self.width = encoder, image.regions.shape[1]
        self.index, self._image = ImageIndex(["photo"], "the photo"), image

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        return self._image


def content_key(image: ImageFeatures) -> bytes:
    """A digest of all of an image's features, as a store rounds them."""
    digest = hashlib.sha256(np.ascontiguousarray(image.regions, "<f2").data)
    digest.update(np.ascontiguousarray(image.boxes, "<f4").data)
    digest.update(np.ascontiguousarray(image.pooled, "<f2").data)
    return digest.digest()[:KEY_BYTES]
