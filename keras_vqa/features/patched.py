"""Photos as a pretrained VQA model needs them: all its patches, beside a grid of regions."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vqa.backbones.hub import pinned
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.readers import reader_kind
from keras_vqa.features.cache import PhotoFeatures
from keras_vqa.features.source import FeatureSource, ImageFeatures
from keras_vqa.photos import PhotoFolders, Photos
from keras_vqa.photos.names import ImageId

_HELD_BYTES = 2**25


def open_photos(
    folders: Photos | PhotoFolders,
    encoder: EncoderId,
    image_ids: Iterable[str] | None = None,
    cache: Path | None = None,
) -> FeatureSource:
    """The features of photos through any backbone. The arguments are `PhotoFeatures`'s."""
    kind = PatchedPhotos if reader_kind(encoder) else PhotoFeatures
    return kind(folders, encoder, image_ids, cache)


class PatchedPhotos(FeatureSource):
    """Each tower has a cache of its own, so presets that share one encode a photo once."""

    def __init__(
        self,
        folders: Photos | PhotoFolders,
        encoder: EncoderId,
        image_ids: Iterable[str] | None,
        cache: Path | None,
    ) -> None:
        self.photos = folders if isinstance(folders, PhotoFolders) else PhotoFolders(folders)
        self.encoder, self.index = pinned(encoder), self.photos.index
        names = None if image_ids is None else list(image_ids)
        self._whole, *self._companions = (
            PhotoFeatures(self.photos, tower, names, cache) for tower in self.encoder.towers
        )
        self.width = (self._companions or [self._whole])[0].width
        self._averaged: dict[ImageId, ImageFeatures] = {}

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        seen = [tower[image_id] for tower in (self._whole, *self._companions)]
        return ImageFeatures.of_towers(seen, self.encoder.grid)

    def without_patches(self, image_id: ImageId) -> ImageFeatures:
        if self._companions:
            return self._companions[0][image_id]
        # Averaging a photo's patches takes milliseconds, and each training asks several times.
        image = self._averaged.get(image_id) or replace(self[image_id], patches=None)
        if len(self._averaged) * image.regions.nbytes < _HELD_BYTES:
            self._averaged[image_id] = image
        return image

    def patches(self, image_id: ImageId) -> np.ndarray:
        return self._whole[image_id].as_rows()

    def content_key(self, image_id: ImageId) -> bytes:
        return self._whole.content_key(image_id)
