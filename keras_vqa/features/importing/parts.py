"""An import's progress, kept as a row of small stores."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.features.importing.entries import Entry, Imported
from keras_vqa.features.source import ImageFeatures, content_key
from keras_vqa.features.store import FeatureStore
from keras_vqa.features.writing import write_images

PART_BYTES = 2**28


class Parts:
    """The images imported so far. A part's name says how many entries had been read at its end.

    Args:
        key: Names the sources and options. Parts under another key are deleted.
    """

    def __init__(self, folder: Path, key: str, skip_damaged: bool) -> None:
        self._folder, self._key, self._skip_damaged = folder, key, skip_damaged
        self.paths = sorted(folder.glob(f"{key}.*.h5"))
        for other in set(folder.glob("*.h5")) - set(self.paths):
            other.unlink()
        self._read = int(self.paths[-1].suffixes[0][1:]) if self.paths else 0
        self._keys: dict[str, bytes] = {}
        self.shape: tuple[str, int] | None = None  # The features' kind and width.
        for path in self.paths:
            with FeatureStore(path) as part:
                self.shape = part.encoder.name, part.width
                self._keys |= {name: part.content_key(name) for name in part.index.names}

    def images(self) -> Iterator[tuple[str, ImageFeatures]]:
        """Every part's images."""
        for path in self.paths:
            with FeatureStore(path) as part:
                yield from part.items()

    def extend(self, entries: Iterator[Entry], advance: Callable[[int], None]) -> None:
        """Write those of the sources' entries that no part holds yet."""
        if self.paths:
            note(f"Going on after {len(self._keys):,} images.")
        images = self._new_images(islice(entries, self._read, None), advance)
        for first in images:
            assert self.shape is not None
            newest = self._folder / "newest.h5"
            write_images(newest, _one_part(chain([first], images)), EncoderId(self.shape[0]))
            self.paths.append(newest.replace(self._folder / f"{self._key}.{self._read:012}.h5"))

    def _new_images(
        self, entries: Iterator[Entry], advance: Callable[[int], None]
    ) -> Iterator[tuple[str, ImageFeatures]]:
        for entry in entries:
            self._read += 1
            try:
                imported = entry.load()
                is_new = self._admit(entry.image_id, imported)
            except (ValueError, OSError, IndexError) as error:
                problem = f"{entry.place}, image {entry.image_id}: {error}"
                if not self._skip_damaged:
                    raise InputError(f"{problem}. `skip_damaged=True` leaves it out.") from None
                note(f"Skipped {problem}")
                continue
            if is_new:
                yield entry.image_id, imported.features
            advance(1)

    def _admit(self, image_id: str, imported: Imported) -> bool:
        """Whether the image is new. Raises `ValueError` if it does not fit the others."""
        if not image_id:
            raise ValueError("it has no image id")
        shape = imported.kind, imported.features.regions.shape[1]
        self.shape = self.shape or shape
        if shape != self.shape:
            raise ValueError(
                "it has {} features {} wide, after {} features {} wide".format(*shape, *self.shape)
            )
        is_new, key = image_id not in self._keys, content_key(imported.features)
        if self._keys.setdefault(image_id, key) != key:
            raise ValueError("an earlier entry has other features for the same image")
        return is_new


def _one_part(images: Iterator[tuple[str, ImageFeatures]]) -> Iterator[tuple[str, ImageFeatures]]:
    size = 0
    for name, image in images:
        yield name, image
        if (size := size + image.regions.nbytes) >= PART_BYTES:
            return
