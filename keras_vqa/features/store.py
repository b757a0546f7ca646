"""The feature store: one HDF5 file, read an image at a time."""

import json
import re
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.errors import InputError, check_format_version
from keras_vqa.features.rows import direct_rows
from keras_vqa.features.signatures import SAMPLED_IMAGES, check_same_detector, signature_of
from keras_vqa.features.source import FeatureSource, ImageFeatures, content_key
from keras_vqa.files import PathLike
from keras_vqa.photos.index import ImageIndex, Location
from keras_vqa.photos.names import ImageId

FORMAT = "keras-vqa features"
FORMAT_VERSION = 2  # A store without patches has the layout of version 1, and that number.
ARRAYS = {"regions": "float16", "boxes": "float32", "pooled": "float16", "patches": "float16"}

_IMPORTERS_LABEL = re.compile(r"region|\d+x\d+-grid")


class FeatureStore(FeatureSource):
    """Image features in one or more store files.

    An image that is in several of the files is read from the first. Photos that were extracted
    from different folders and only share a name stay apart, as `train/1.jpg` and `test/1.jpg`.

    ```python
    with keras_vqa.FeatureStore("features.h5") as store:
        regions = store["kitchen/0001.jpg"].regions  # (regions, width)
    ```
    """

    def __init__(self, path: PathLike, *more_paths: PathLike) -> None:
        self._files = first, *others = [_StoreFile(each) for each in (path, *more_paths)]
        self.encoder, self.width = first.encoder, first.width
        for other in others:
            if not other.encoder.matches(self.encoder) or other.width != self.width:
                raise InputError(
                    f"{path} holds {self.encoder}, {self.width} wide, but {other.path} holds "
                    f"{other.encoder}, {other.width} wide. Use stores from one backbone."
                )
            check_same_detector(
                first.signature,
                other.signature,
                origin=f"{path} holds",
                place=str(other.path),
                encoder=self.encoder,
            )
        self._rows: list[tuple[_StoreFile, int]] = []
        self.index = self._gather(", ".join(str(file.path) for file in self._files))

    def _gather(self, place: str) -> ImageIndex:
        earlier: dict[str, list[int]] = {}
        locations = []
        for file in self._files:
            for row, name in enumerate(file.names):
                namesakes = earlier.setdefault(name, [])
                same = (at for at in namesakes if file.repeats(row, *self._rows[at]))
                position = next(same, len(self._rows))
                if position == len(self._rows):
                    namesakes.append(position)
                    self._rows.append((file, row))
                locations += [Location(position, folder, name) for folder in file.folders or [""]]
        counts = Counter(file.names[row] for file, row in self._rows)
        names = [
            f"{file.folders[0]}/{name}" if counts[name := file.names[row]] > 1 else name
            for file, row in self._rows
        ]
        return ImageIndex(names, place, locations)

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, image_id: ImageId) -> bool:
        return len(self.index.matches(image_id)) == 1

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        file, row = self._rows[self.index.position(image_id)]
        return replace(file.image(row), patches=file.patches(row))

    def without_patches(self, image_id: ImageId) -> ImageFeatures:
        file, row = self._rows[self.index.position(image_id)]
        return file.image(row)

    def items(self) -> Iterator[tuple[str, ImageFeatures]]:
        """Every image's name and features, in the stores' order."""
        return ((name, self[name]) for name in self.index.names)

    def regions(self, image_id: ImageId) -> np.ndarray:
        file, row = self._rows[self.index.position(image_id)]
        return file.regions(row)

    def max_regions(self, image_ids: Iterable[str]) -> int:
        rows = (self._rows[position] for position in self.index.positions(image_ids).values())
        return max(file.offsets[row + 1] - file.offsets[row] for file, row in rows)

    def content_key(self, image_id: ImageId) -> bytes:
        file, row = self._rows[self.index.position(image_id)]
        return file.content_key(row)

    def signature(self) -> str:
        return self._files[0].signature

    def close(self) -> None:
        """Let go of the files. That also happens when the store is no longer referred to."""
        for file in self._files:
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(file.absolute_path for file in self._files)


class _StoreFile:
    def __init__(self, path: PathLike) -> None:
        if not Path(path).is_file():
            raise InputError(f"{path} does not exist. `keras-vqa extract` makes a feature store.")
        self.path, self.absolute_path = path, Path(path).absolute()
        self._held = ExitStack()
        self.close = weakref.finalize(self, self._held.close)
        try:
            self._open()
        except InputError:
            self.close()
            raise
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            self.close()
            if isinstance(error, PermissionError):
                raise InputError(f"{path} cannot be read: {error.strerror}.") from None
            raise InputError(
                f"{path} is not a whole feature store: {error}. Copy or make it again."
            ) from None

    def _open(self) -> None:
        raw = self._held.enter_context(self.absolute_path.open("rb", buffering=0))
        # Given a Python file, HDF5 takes no lock, which some network file systems lack, and does
        # not mind how else this process has the path open. Stores never change once named.
        file = self._held.enter_context(h5py.File(raw, "r"))
        if file.attrs.get("format") != FORMAT:
            raise InputError(
                f"{self.path} is not a feature store. `keras-vqa import-features` makes one."
            )
        check_format_version(file.attrs["format_version"], FORMAT_VERSION, self.path)
        self.encoder = EncoderId.from_json(json.loads(file.attrs["encoder"]))
        self.folders: list[str] = json.loads(file.attrs.get("photo_folders", "[]"))
        is_labelled = self.encoder.is_imported and _IMPORTERS_LABEL.fullmatch(self.encoder.name)
        self._is_unnamed = is_labelled and not file.attrs.get("named")
        self.width = int(file["regions"].shape[1])
        self.names: list[str] = file["image_ids"].asstr()[:].tolist()
        self.offsets: list[int] = file["offsets"][:].tolist()
        keys = file.get("content_keys", ())
        self._keys = {row: key.tobytes() for row, key in enumerate(keys[:])}
        self._patches = len(file.get("patches", ())) // len(self.names)
        arrays = [name for name in ARRAYS if name != "patches" or self._patches]
        direct = {name: direct_rows(raw, file[name]) for name in arrays}
        if all(direct.values()):
            self._arrays: dict[str, Any] = direct
            file.close()
        else:
            self._arrays = {name: file[name] for name in arrays}

    def _read(self, array: str, start: int, stop: int) -> np.ndarray:
        if not self.close.alive:
            raise ValueError(f"The feature store {self.path} is closed.")
        try:
            return self._arrays[array][start:stop]
        except EOFError:
            raise InputError(f"{self.path} was cut short while it was open.") from None

    def regions(self, row: int) -> np.ndarray:
        return self._read("regions", self.offsets[row], self.offsets[row + 1])

    def image(self, row: int) -> ImageFeatures:
        boxes = self._read("boxes", self.offsets[row], self.offsets[row + 1])
        return ImageFeatures(self.regions(row), boxes, self._read("pooled", row, row + 1)[0])

    def patches(self, row: int) -> np.ndarray | None:
        count = self._patches
        return self._read("patches", row * count, (row + 1) * count) if count else None

    def content_key(self, row: int) -> bytes:
        if row not in self._keys:  # Version 0.3 stored none.
            self._keys[row] = content_key(self.image(row))
        return self._keys[row]

    def repeats(self, row: int, other: "_StoreFile", other_row: int) -> bool:
        """Whether an image is the one of the same name in another file."""
        if not (self.folders and other.folders) or self.folders[0] == other.folders[0]:
            return True
        return self.content_key(row) == other.content_key(other_row)

    @cached_property
    def signature(self) -> str:
        if not self._is_unnamed:
            return ""
        rows = range(0, len(self.names), 1 + len(self.names) // SAMPLED_IMAGES)
        return signature_of(map(self.regions, rows))
