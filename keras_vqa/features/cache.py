"""Features of photos, encoded once and then read from the cache."""

import gc
import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from keras_vqa.backbones.cache import backbone_cache, check_writable, read_entry, write_entry
from keras_vqa.backbones.hub import pinned
from keras_vqa.backbones.identity import EncoderId, file_digest
from keras_vqa.backbones.readers import resampling_of
from keras_vqa.console import note, progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features.source import KEY_BYTES, FeatureSource, ImageFeatures, content_key
from keras_vqa.photos import PhotoFolders, Photos, photo_pixels
from keras_vqa.photos.index import Problem, unusable_images
from keras_vqa.photos.names import ImageId

if TYPE_CHECKING:
    from keras_vqa.backbones.images import ImageBackbone

_PIXELS_PER_BATCH = 4 * 224 * 224  # More outgrow a processor's cache, and are slower.
_mending = threading.Lock()


class PhotoFeatures(FeatureSource):
    """Features of photos, cached by photo content, backbone and decoding rule.

    Args:
        folders: One or more, searched with their subfolders, or each image id's file.
        encoder: Its backbone is loaded only if some photo is not cached.
        image_ids: The photos to encode; all of them by default.
        cache: Keeps the newly encoded photos, in place of the user's cache folder. Photos that
            the user's cache has already are read from there.
    """

    def __init__(
        self,
        folders: Photos | PhotoFolders,
        encoder: EncoderId,
        image_ids: Iterable[str] | None = None,
        cache: Path | None = None,
    ) -> None:
        self.photos = folders if isinstance(folders, PhotoFolders) else PhotoFolders(folders)
        self.encoder, self.index = pinned(encoder), self.photos.index
        found, problems = self.index.search(self.index.names if image_ids is None else image_ids)
        if not (found or problems):
            raise InputError(f"There are no images to read from {self.index.place}.")
        self._folder = _entry_folder(self.encoder, cache)
        # The first rule's entries have no key, like the stores that were extracted by it.
        self._key_bytes = KEY_BYTES if encoder.decoding > 1 else 0
        self._entries: dict[int, Path] = {}
        self._keys: dict[int, bytes] = {}
        folders_to_read = list(dict.fromkeys([self._folder, _entry_folder(self.encoder, None)]))
        is_whole: dict[int, bool] = {}
        new: dict[Path, Path] = {}
        for position in sorted(set(found.values())):
            photo = self.photos.path(position)
            try:
                name = f"{file_digest(photo)}.npy"
            except OSError as error:
                problems.append(Problem(f"{photo} cannot be read: {error.strerror}"))
                continue
            entries = (folder / name for folder in folders_to_read)
            entry = next((entry for entry in entries if self._is_cached(entry, is_whole)), None)
            if entry is None:
                new[entry := self._folder / name] = photo
            self._entries[position] = entry
        problems += self._encode(new, check_only=bool(problems))
        if problems:
            raise unusable_images(problems, self.index.place)
        self.width = self[next(iter(found))].regions.shape[1]

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        position = self.index.position(image_id)
        rows = self._read(self._entries[position])
        if rows is None:
            rows = self._mend(position)
        return ImageFeatures.of_grid(rows[1:], pooled=rows[0])

    def content_key(self, image_id: ImageId) -> bytes:
        position = self.index.position(image_id)
        if position not in self._keys:
            image = self[image_id]  # Mends the entry, if need be.
            has_key, entry = self._key_bytes, self._entries[position]
            self._keys[position] = (
                entry.read_bytes()[-KEY_BYTES:] if has_key else content_key(image)
            )
        return self._keys[position]

    def _read(self, entry: Path) -> np.ndarray | None:
        return read_entry(entry, self._key_bytes)

    def _is_cached(self, entry: Path, is_whole: dict[int, bool]) -> bool:
        """Whole entries are all of one size, so only the first file of that size is read."""
        try:
            size = entry.stat().st_size
        except OSError:
            return False
        if not is_whole.get(size):
            is_whole[size] = self._read(entry) is not None
        return is_whole[size]

    def _mend(self, position: int) -> np.ndarray:
        """Encode again all that was deleted or damaged since these features were opened."""
        with _mending:
            if self._read(self._entries[position]) is None:
                lost = [at for at, entry in self._entries.items() if self._read(entry) is None]
                self._entries |= {at: self._folder / self._entries[at].name for at in lost}
                photos = {self._entries[at]: self.photos.path(at) for at in lost}
                if problems := self._encode(photos, check_only=False):
                    raise unusable_images(problems, self.index.place)
            return np.load(self._entries[position])

    def _encode(self, photos: dict[Path, Path], check_only: bool) -> list[Problem]:
        """Write each photo's features to its entry, and say which photos are unreadable."""
        if not photos:
            return []
        problems: list[Problem] = []
        size = min(len(photos), max(1, _PIXELS_PER_BATCH // self.encoder.resolution**2))
        entries = list(photos)
        backbone = None if check_only else self._load_backbone(len(photos))
        with progress_bar("Photos", len(photos)) as advance:
            for number, batch in enumerate(_decoded(list(photos.values()), self.encoder, size)):
                problems += [result for result in batch if isinstance(result, Problem)]
                if backbone is not None and not problems:  # After one, only look for the others.
                    pixels = np.stack(batch + batch[-1:] * (size - len(batch)))  # type: ignore[arg-type]
                    targets = entries[number * size : (number + 1) * size]
                    for entry, seen, image in zip(targets, pixels, backbone(pixels), strict=False):
                        # Of the pixels, since features differ in the last bit between machines.
                        key = hashlib.sha256(seen.data).digest()[: self._key_bytes]
                        write_entry(entry, image.as_rows(), key)
                advance(len(batch))
        del backbone
        gc.collect()  # A Keras model refers to itself, and would stay beside the next one.
        return problems

    def _load_backbone(self, photo_count: int) -> "ImageBackbone":
        check_writable(self._folder)
        from keras_vqa.backbones.images import ImageBackbone  # Imports Keras.

        backbone = ImageBackbone(self.encoder)
        regions, width = backbone.shape
        size = decimal(photo_count * 2 * (1 + regions) * width)
        note(f"Encoding {photo_count:,} photos with {self.encoder}, into {size} on disk")
        return backbone


def _entry_folder(encoder: EncoderId, root: Path | None) -> Path:
    rule = f"-{encoder.decoding}" if encoder.decoding > 1 else ""
    return backbone_cache(encoder, root) / f"{encoder.resolution}-{encoder.grid}{rule}"


def _decoded(
    paths: Sequence[Path], encoder: EncoderId, size: int
) -> Iterator[list[np.ndarray | Problem]]:
    """Batches of pixels, decoded one batch ahead of their use."""

    resampling = resampling_of(encoder)

    def decode(path: Path) -> np.ndarray | Problem:
        try:
            return photo_pixels(path, encoder.resolution, encoder.decoding, resampling)
        except InputError as error:
            return Problem(str(error))

    with ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool:
        ahead = pool.map(decode, paths[:size])
        for start in range(size, len(paths) + size, size):
            current, ahead = ahead, pool.map(decode, paths[start : start + size])
            yield list(current)
