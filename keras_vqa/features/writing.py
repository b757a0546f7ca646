"""Writing a feature store."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.errors import InputError
from keras_vqa.features.source import KEY_BYTES, ImageFeatures, content_key
from keras_vqa.features.store import ARRAYS, FORMAT, FORMAT_VERSION, FeatureStore
from keras_vqa.files import PathLike, move, replacing, unfinished
from keras_vqa.limits import MAX_REGIONS
from keras_vqa.outputs import check_output
from keras_vqa.photos.names import ImageId

_PREPROCESSING = (
    "upright RGB on white, stretched to a square (antialiased), "
    "scaled as the backbone's publisher states"
)
_CHUNK_BYTES = 2**18
_BUFFERED_REGIONS = 4096


def write_store(
    path: PathLike,
    images: Iterable[tuple[ImageId, ImageFeatures]],
    encoder: EncoderId,
    *,
    overwrite: bool = False,
) -> FeatureStore:
    """Stream `(image id, features)` pairs into a store.

    Args:
        encoder: `EncoderId("a name")` for features of your own. A model refuses other names.
        overwrite: Replace `path` even if it is not a store of the same kind: of imported
            features, as yours are, or of a backbone's.

    ```python
    regions = np.random.rand(36, 2048)
    image = ImageFeatures(regions, boxes=np.zeros((36, 4)), pooled=regions.mean(axis=0))
    write_store("mine.h5", [("photo1", image)], EncoderId("my-detector"))
    ```
    """
    kind = "imported-store" if encoder.is_imported else "extracted-store"
    write_images(check_output(path, kind, overwrite=overwrite), images, encoder)
    return FeatureStore(path)


def write_images(
    path: Path,
    images: Iterable[tuple[ImageId, ImageFeatures]],
    encoder: EncoderId,
    *,
    photo_folders: Sequence[str] = (),
    key_of: Callable[[ImageId], bytes] | None = None,
    is_named: bool = False,
) -> None:
    """`write_store`, to a path that has been checked.

    Args:
        photo_folders: The spellings of the folder that the ids are relative to.
        key_of: Gives an image's content key, in place of its features' digest.
        is_named: Whether the user vouches for the name of imported features.
    """
    with replacing(path) as temporary, h5py.File(temporary, "w", rdcc_nbytes=0) as file:
        keys: dict[str, bytes] = {}
        offsets, waiting, width, patch_shapes = [0], [], 0, set()
        for image_id, image in images:
            width = width or image.regions.shape[-1]
            if str(image_id) in keys:
                raise InputError(f"Image {image_id} was given twice.")
            _check(image_id, image, width)
            given = {name: x for name, x in vars(image).items() if x is not None}
            waiting.append(ImageFeatures(**{n: np.asarray(x, ARRAYS[n]) for n, x in given.items()}))
            patch_shapes.add(None if image.patches is None else image.patches.shape)
            if len(patch_shapes) > 1:
                raise InputError(f"Image {image_id} has patches of another shape than the others.")
            keys[str(image_id)] = key_of(image_id) if key_of else content_key(waiting[-1])
            offsets.append(offsets[-1] + len(image.regions))
            if offsets[-1] - offsets[-1 - len(waiting)] >= _BUFFERED_REGIONS or "patches" in given:
                _append(file, waiting)
                waiting = []
        if not keys:
            raise InputError(f"There are no images to write to {path}.")
        if waiting:
            _append(file, waiting)
        file["offsets"] = np.array(offsets, "int64")
        file["content_keys"] = np.frombuffer(b"".join(keys.values()), "u1").reshape(-1, KEY_BYTES)
        file.create_dataset("image_ids", data=list(keys), dtype=h5py.string_dtype())
        file.attrs.update(
            format=FORMAT,
            format_version=FORMAT_VERSION if "patches" in file else 1,
            encoder=json.dumps(encoder.to_json()),
            preprocessing="" if encoder.is_imported else _PREPROCESSING,
            photo_folders=json.dumps(photo_folders),
            named=is_named,
        )


@contextmanager
def building_store(path: Path) -> Iterator[Path]:
    """Yield where to write a store, in a folder that outlasts an interruption."""
    with unfinished(path) as folder:
        yield folder / "store.h5"
        move(folder / "store.h5", path)


def _check(image_id: ImageId, image: ImageFeatures, width: int) -> None:
    count = len(image.regions)
    shapes = (image.regions.shape, image.boxes.shape, image.pooled.shape)
    if shapes != ((count, width), (count, 4), (width,)) or not 0 < count <= MAX_REGIONS:
        raise InputError(
            f"Image {image_id} must have 1 to {MAX_REGIONS:,} regions, each {width} wide with a "
            f"box. Its regions, boxes and pooled vector have the shapes {shapes}."
        )


def _append(file: h5py.File, images: list[ImageFeatures]) -> None:
    for name, dtype in ARRAYS.items():
        if getattr(images[0], name) is None:
            continue
        rows = np.vstack([getattr(image, name) for image in images])
        width = rows.shape[1]
        if name not in file:
            chunk = (min(len(rows), 1 + _CHUNK_BYTES // rows[0].nbytes), width)
            file.create_dataset(name, (0, width), dtype, maxshape=(None, width), chunks=chunk)
        array = file[name]
        array.resize(len(array) + len(rows), axis=0)
        array[-len(rows) :] = rows
