"""The feature store: one HDF5 file, read an image at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.errors import InputError, check_format_version
from keras_vqa.features.source import FeatureSource, ImageFeatures
from keras_vqa.files import PathLike, replacing, unfinished
from keras_vqa.limits import MAX_REGIONS
from keras_vqa.photos.names import ImageId, ImageIndex

FORMAT_VERSION = 1
_FORMAT = "keras-vqa features"
_PREPROCESSING = (
    "upright RGB on white, stretched to a square (bilinear, antialiased), "
    "scaled as the encoder's publisher states"
)
_ARRAYS = {"regions": "float16", "boxes": "float32", "pooled": "float16"}
_CHUNK_BYTES = 2**18
_BUFFERED_REGIONS = 4096


class FeatureStore(FeatureSource):
    """Image features in one or more store files: `FeatureStore(path)[image_id].regions`.

    An image that is in several of the files is read from the first.
    """

    def __init__(self, path: PathLike, *more_paths: PathLike) -> None:
        self._files = [_open(each) for each in (path, *more_paths)]
        encoders = [EncoderId(**json.loads(file.attrs["encoder"])) for file in self._files]
        self.encoder, self.width = encoders[0], int(self._files[0]["regions"].shape[1])
        self._arrays = [[file[name] for name in _ARRAYS] for file in self._files]
        places: dict[str, tuple[int, int, int, int]] = {}
        for number, (file, encoder) in enumerate(zip(self._files, encoders, strict=True)):
            if not encoder.matches(self.encoder) or file["regions"].shape[1] != self.width:
                raise InputError(
                    f"{path} holds {self.encoder}, {self.width} wide, but {file.filename} holds "
                    f"{encoder}, {file['regions'].shape[1]} wide. Use stores from one encoder."
                )
            offsets = file["offsets"][:].tolist()
            for row, name in enumerate(file["image_ids"].asstr()[:]):
                places.setdefault(name, (number, row, offsets[row], offsets[row + 1]))
        self._places = list(places.values())
        self.index = ImageIndex(list(places), ", ".join(map(str, (path, *more_paths))))

    def __len__(self) -> int:
        return len(self._places)

    def items(self) -> Iterator[tuple[str, ImageFeatures]]:
        return (
            (name, self._read(*at)) for name, at in zip(self.index.names, self._places, strict=True)
        )

    def __contains__(self, image_id: ImageId) -> bool:
        return len(self.index.matches(image_id)) == 1

    def __getitem__(self, image_id: ImageId) -> ImageFeatures:
        return self._read(*self._places[self.index.position(image_id)])

    def _read(self, number: int, row: int, start: int, stop: int) -> ImageFeatures:
        regions, boxes, pooled = self._arrays[number]
        return ImageFeatures(regions[start:stop], boxes[start:stop], pooled[row])

    def max_regions(self, image_ids: Iterable[str]) -> int:
        places = (self._places[at] for at in self.index.positions(image_ids).values())
        return max(stop - start for _, _, start, stop in places)


def _open(path: PathLike) -> h5py.File:
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. `keras-vqa extract` makes a feature store.")
    try:
        # Stores never change once named, so they need no lock. Without a chunk cache,
        # HDF5 reads just the rows that are asked for.
        file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        raise InputError(f"{path} is not a whole feature store: {error}") from None
    if file.attrs.get("format") != _FORMAT:
        raise InputError(f"{path} is not a feature store. `keras-vqa import-features` makes one.")
    check_format_version(file.attrs["format_version"], FORMAT_VERSION, path)
    return file


def write_store(
    path: PathLike,
    images: Iterable[tuple[ImageId, ImageFeatures]],
    encoder: EncoderId,
) -> FeatureStore:
    """Stream `(image id, features)` pairs into a store."""
    _check_replaceable(path)
    with replacing(path) as temporary, h5py.File(temporary, "w", rdcc_nbytes=0) as file:
        ids: dict[str, None] = {}
        offsets, waiting, width = [0], [], 0
        for image_id, image in images:
            width = width or image.regions.shape[1]
            if str(image_id) in ids:
                raise InputError(f"Image {image_id} was given twice.")
            _check(image_id, image, width)
            ids[str(image_id)] = None
            offsets.append(offsets[-1] + len(image.regions))
            waiting.append(image)
            if offsets[-1] - offsets[-1 - len(waiting)] >= _BUFFERED_REGIONS:
                _append(file, waiting)
                waiting = []
        if not ids:
            raise InputError(f"There are no images to write to {path}.")
        if waiting:
            _append(file, waiting)
        file["offsets"] = np.array(offsets, "int64")
        file.create_dataset("image_ids", data=list(ids), dtype=h5py.string_dtype())
        file.attrs.update(
            format=_FORMAT,
            format_version=FORMAT_VERSION,
            encoder=json.dumps(asdict(encoder)),
            preprocessing="" if encoder.is_imported else _PREPROCESSING,
        )
    return FeatureStore(path)


@contextmanager
def building_store(path: PathLike) -> Iterator[Path]:
    """Yield where to write a store, in a folder that outlasts an interruption."""
    _check_replaceable(path)
    with unfinished(path) as folder:
        yield folder / "store.h5"
        (folder / "store.h5").replace(path)


def _check_replaceable(path: PathLike) -> None:
    if Path(path).exists():
        try:
            _open(path).close()
        except InputError:
            raise InputError(f"{path} exists and is not a store. Choose another name.") from None


def _check(image_id: ImageId, image: ImageFeatures, width: int) -> None:
    count = len(image.regions)
    shapes = (image.regions.shape, image.boxes.shape, image.pooled.shape)
    if shapes != ((count, width), (count, 4), (width,)) or not 0 < count <= MAX_REGIONS:
        raise InputError(
            f"Image {image_id} must have 1 to {MAX_REGIONS:,} regions, each {width} wide with a "
            f"box. Its regions, boxes and pooled vector have the shapes {shapes}."
        )


def _append(file: h5py.File, images: list[ImageFeatures]) -> None:
    for name, dtype in _ARRAYS.items():
        rows = np.vstack([getattr(image, name) for image in images], dtype=dtype)
        width = rows.shape[1]
        if name not in file:
            chunk = (min(len(rows), 1 + _CHUNK_BYTES // rows[0].nbytes), width)
            file.create_dataset(name, (0, width), dtype, maxshape=(None, width), chunks=chunk)
        array = file[name]
        array.resize(len(array) + len(rows), axis=0)
        array[-len(rows) :] = rows
