"""Encoding a folder of photos, once."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from keras_vqa.backbones.hub import pinned
from keras_vqa.backbones.identity import EncoderId, file_digest
from keras_vqa.console import note, progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features.source import FeatureSource, ImageFeatures
from keras_vqa.features.store import FeatureStore, building_store, write_store
from keras_vqa.files import PathLike, as_paths, cache_folder, replacing
from keras_vqa.photos import PhotoFolders, photo_pixels
from keras_vqa.photos.names import ImageId, unusable_images
from keras_vqa.settings import BackboneSettings

Images = PathLike | Sequence[PathLike] | None
Features = FeatureSource | PathLike | Sequence[PathLike] | None

_PIXELS_PER_BATCH = 8 * 224 * 224
_CACHE_LAYOUT = 1  # Raise it when decoding or encoding changes what a photo gives.


def encoder_cache(encoder: EncoderId, root: Path | None = None) -> Path:
    key = f"{_CACHE_LAYOUT} {encoder.name} {pinned(encoder).revision}"
    return (root or cache_folder()) / hashlib.sha256(key.encode()).hexdigest()[:16]


class PhotoFeatures(FeatureSource):
    """Features of the photos in a folder, cached by photo content and encoder.

    Args:
        folders: One or more, searched with their subfolders.
        encoder: Loaded only if some photo is not cached.
        image_ids: The photos to encode; all of them by default.
        cache: Replaces the user's cache folder.
    """

    def __init__(
        self,
        folders: PathLike | Sequence[PathLike],
        encoder: EncoderId,
        image_ids: Iterable[str] | None = None,
        cache: Path | None = None,
    ) -> None:
        self.photos, self.encoder = PhotoFolders(folders), pinned(encoder)
        self.index = self.photos.index
        found, problems = self.index.search(self.index.names if image_ids is None else image_ids)
        cache = encoder_cache(self.encoder, cache) / f"{encoder.resolution}-{encoder.grid}"
        self._cached: dict[int, Path] = {}
        for position in sorted(set(found.values())):
            try:
                self._cached[position] = cache / f"{file_digest(self.photos.path(position))}.npy"
            except OSError as error:
                problems.append(f"{self.photos.path(position)} cannot be read: {error.strerror}")
        new = {file: self.photos.path(at) for at, file in self._cached.items() if not file.exists()}
        problems += _encode(new, self.encoder, check_only=bool(problems))
        if problems:
            raise unusable_images(problems, self.index.place)
        self.width = self[next(iter(found))].regions.shape[1]

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        rows = np.load(self._cached[self.index.position(image_id)])
        return ImageFeatures.of_grid(rows[1:], pooled=rows[0])


def open_features(
    image_ids: Sequence[str],
    images: Images,
    features: Features,
    encoder: EncoderId,
) -> FeatureSource:
    """The features of every image, from photo folders through `encoder`, or from stores."""
    if (images is None) == (features is None):
        raise InputError("Give either --images, a photo folder, or --features, a feature store.")
    if images is not None:
        if encoder.is_imported:
            raise InputError(f"This model needs {encoder}, so give --features, not photos.")
        return PhotoFeatures(images, encoder, image_ids)
    if not isinstance(features, FeatureSource):
        features = FeatureStore(*as_paths(features))
    features.index.positions(image_ids)
    return features


def extract(
    folder: PathLike, out: PathLike, backbone: BackboneSettings | None = None
) -> FeatureStore:
    """Encode every photo under `folder` into a feature store. It continues if interrupted."""
    backbone = backbone or BackboneSettings()
    encoder = EncoderId.of_backbone(backbone.name, backbone.resolution, backbone.grid)
    with building_store(out) as store:
        features = PhotoFeatures(folder, encoder, cache=store.parent)
        write_store(store, ((n, features[n]) for n in features.index.names), features.encoder)
    return FeatureStore(out)


def _encode(photos: dict[Path, Path], identity: EncoderId, check_only: bool) -> list[str]:
    """Write each photo's features to its cache file, and say which photos are unreadable."""
    if not photos:
        return []
    problems: list[str] = []
    size = min(len(photos), max(1, _PIXELS_PER_BATCH // identity.resolution**2))
    files, encoder = list(photos), None
    if not check_only:
        from keras_vqa.backbones.images import ImageBackbone  # Imports Keras.

        note(f"Encoding {len(photos):,} photos with {identity}")
        encoder = ImageBackbone(identity)
    with progress_bar("Photos", len(photos)) as advance:
        batches = _decoded(list(photos.values()), identity.resolution, size)
        for number, batch in enumerate(batches):
            problems += [result for result in batch if isinstance(result, str)]
            if encoder is not None and not problems:  # After a problem, only look for the others.
                pixels = np.stack(batch + batch[-1:] * (size - len(batch)))  # One shape for XLA.
                targets = files[number * size : (number + 1) * size]
                for file, image in zip(targets, encoder(pixels), strict=False):
                    with replacing(file) as temporary:
                        np.save(temporary, np.vstack([image.pooled, image.regions]))
            advance(len(batch))
    return problems


def _decoded(paths: Sequence[Path], resolution: int, size: int) -> Iterator[list[np.ndarray | str]]:
    """Batches of pixels or error messages, decoded one batch ahead of their use."""

    def decode(path: Path) -> np.ndarray | str:
        try:
            return photo_pixels(path, resolution)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        ahead = pool.map(decode, paths[:size])
        for start in range(size, len(paths) + size, size):
            current, ahead = ahead, pool.map(decode, paths[start : start + size])
            yield list(current)
