"""Features in HDF5 files, and in one NumPy file for each image."""

import math
import pickle
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from keras_vqa.errors import InputError
from keras_vqa.features.importing.entries import Entry, Imported, from_array, relative_boxes
from keras_vqa.limits import MAX_FEATURE_BYTES


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _read_rows(path: Path) -> dict[Any, int]:
    """Image ids and their rows, from the pickle beside an HDF5 file."""
    id_file = path.with_name(f"{path.stem}_imgid2idx.pkl")
    try:
        with id_file.open("rb") as file:
            return dict(_DataOnly(file, encoding="latin1").load())
    except (OSError, EOFError, ValueError, TypeError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} needs its image ids, as plain data in {id_file}: {error}"
        ) from None


def hdf5_entries(path: Path, width: int | None) -> Iterator[Entry]:
    """The images of an HDF5 file in one of three projects' layouts."""
    # Through a Python file, HDF5 takes no lock and does not mind who else has the path open.
    with path.open("rb", buffering=0) as raw, h5py.File(raw, "r") as file:
        if "image_features" in file:  # hengyuan-hu's and BAN's.
            rows, load = _read_rows(path), partial(_detected, file, width)
        else:
            if {"features", "ids"} <= file.keys():  # pytorch-vqa's.
                names, array = file["ids"][:].astype(str).tolist(), file["features"]
            elif "att" in file and path.with_suffix(".txt").exists():  # vqa.pytorch's.
                names, array = path.with_suffix(".txt").read_text().split(), file["att"]
            else:
                raise InputError(
                    f"{path} holds {', '.join(file)}. Expected image_features, or features and "
                    "ids, or att with a .txt file of names beside it."
                )
            rows, load = {name: row for row, name in enumerate(names)}, partial(_grid, array, width)
        for name, row in sorted(rows.items(), key=lambda item: item[1]):
            yield Entry(f"{path}, row {row}", str(name), partial(load, row))


def _grid(array: h5py.Dataset, width: int | None, row: int) -> Imported:
    return from_array(_rows(array, row), None, width)


def _rows(array: h5py.Dataset, where: int | slice) -> np.ndarray:
    count = where.stop - where.start if isinstance(where, slice) else 1
    _check_size(int(count) * math.prod(array.shape[1:]) * array.dtype.itemsize)
    return array[where]


def _check_size(size: int) -> None:
    if size > MAX_FEATURE_BYTES:
        raise ValueError(f"its features take over {MAX_FEATURE_BYTES >> 20} MB")


def _detected(file: h5py.File, width: int | None, row: int) -> Imported:
    where = slice(*file["pos_boxes"][row]) if "pos_boxes" in file else row
    regions = _rows(file["image_features"], where)
    if not regions.any():
        raise ValueError("its features are all zero, so it was never written")
    boxes = _rows(file["spatial_features"], where)[:, :4] if "spatial_features" in file else None
    return from_array(regions, boxes, width or regions.shape[-1])


def numpy_entry(path: Path, root: Path, width: int | None) -> Entry:
    """One file's image, named by its path under `root`."""
    name = path.relative_to(root).with_suffix("").as_posix()
    return Entry(str(path), name, partial(_load_numpy, path, width))


def _load_numpy(path: Path, width: int | None) -> Imported:
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return from_array(content, None, width)
            _check_size(sum(member.file_size for member in content.zip.infolist()))
            known = [key for key in ("x", "features", "feat") if key in content]
            if not known and len(content) != 1:
                raise ValueError(f"it holds {list(content)}, and none is named x or features")
            boxes = content.get("bbox")
            if boxes is not None and "image_w" in content:
                boxes = relative_boxes(boxes, content["image_w"].item(), content["image_h"].item())
            elif boxes is not None:  # Without the photo's size they only tell the orientation.
                boxes = np.zeros(boxes.shape)
            return from_array(content[(known or list(content))[0]], boxes, width)
    except (zipfile.BadZipFile, EOFError, KeyError, MemoryError) as error:
        raise ValueError(error) from None
