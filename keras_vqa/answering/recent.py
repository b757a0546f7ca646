"""The photos that a run was last asked about."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cachetools
from PIL import Image

from keras_vqa.errors import InputError
from keras_vqa.features import ImageFeatures
from keras_vqa.photos import Photo

_REMEMBERED = 64


class Remembered(NamedTuple):
    """An encoded photo. Its `id` is the SHA-256 of its file, and empty for a Pillow image."""

    id: str
    features: ImageFeatures
    preview: Image.Image


class RecentPhotos:
    """Encodes each photo once, for as long as it is among the last few. It is not thread-safe.

    Args:
        encode: Gives a photo's features, and a small copy to draw on.
    """

    def __init__(self, encode: Callable[[Photo], tuple[ImageFeatures, Image.Image]]) -> None:
        self._encode = encode
        self._held: cachetools.LRUCache[str, Remembered] = cachetools.LRUCache(_REMEMBERED)

    def add(self, photo: Photo) -> Remembered:
        """The photo, encoded now or before."""
        if isinstance(photo, Image.Image):
            return Remembered("", *self._encode(photo))
        key = _digest(photo)
        if key not in self._held:
            self._held[key] = Remembered(key, *self._encode(photo))
        return self._held[key]

    def get(self, photo_id: str) -> Remembered | None:
        """A photo that was added, unless it has been dropped since."""
        return self._held.get(photo_id)


def _digest(photo: Any) -> str:
    if not isinstance(photo, str | os.PathLike):
        photo.seek(0)
        return hashlib.file_digest(photo, "sha256").hexdigest()
    if not Path(photo).is_file():
        raise InputError(f"The photo {photo} does not exist.")
    with Path(photo).open("rb") as file:
        return _digest(file)
