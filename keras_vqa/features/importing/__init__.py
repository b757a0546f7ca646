"""Other projects' feature files in, a feature store out."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.console import progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features.importing.arrays import hdf5_entries, numpy_entry
from keras_vqa.features.importing.entries import Entry
from keras_vqa.features.importing.parts import Parts
from keras_vqa.features.importing.tsv import tsv_entries
from keras_vqa.features.store import FeatureStore
from keras_vqa.features.writing import building_store, write_images
from keras_vqa.files import PathLike, as_paths
from keras_vqa.outputs import check_output

__all__ = ["import_features"]

_NUMPY_SUFFIXES = (".npy", ".npz")


def import_features(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    name: str | None = None,
    width: int | None = None,
    skip_damaged: bool = False,
    overwrite: bool = False,
) -> FeatureStore:
    """Stream feature files into one store. It continues if interrupted.

    Args:
        sources: Bottom-up TSV files, HDF5 files, and .npz or .npy files or folders of them.
        name: Tells these features from others of the same shape, so that a model refuses those.
            Unnamed features are told apart by their statistics, which is less sure.
        width: The features' width, where an array's orientation would be ambiguous.
        skip_damaged: Lists damaged images and leaves them out, instead of stopping.
        overwrite: Replace `out` even if it is not a store of imported features.

    ```python
    store = keras_vqa.import_features("trainval_resnet101_faster_rcnn_genome_36.tsv", "coco.h5")
    ```
    """
    target = check_output(out, "imported-store", inputs=[sources], overwrite=overwrite)
    files = [pair for source in as_paths(sources) for pair in _files(Path(source))]
    stamps = [
        (file.resolve(), root, file.stat().st_size, file.stat().st_mtime_ns) for file, root in files
    ]
    key = hashlib.sha256(repr((stamps, width, skip_damaged)).encode()).hexdigest()[:16]
    entries = (entry for file, root in files for entry in _entries(file, root, width))
    with building_store(target) as store, progress_bar("Images", None) as advance:
        parts = Parts(store.parent, key, skip_damaged)
        parts.extend(entries, advance)
        if parts.shape is None:
            raise InputError(f"There are no images to write to {out}.")
        write_images(store, parts.images(), EncoderId(name or parts.shape[0]), is_named=bool(name))
    return FeatureStore(out)


def _files(source: Path) -> list[tuple[Path, Path]]:
    """A source's files, each with the folder that its name is taken from."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if not source.is_dir():
        return [(source, source.parent)]
    found = (f for f in sorted(source.rglob("*")) if not f.name.startswith(".") and f.is_file())
    return [(f, source) for f in found if f.suffix in _NUMPY_SUFFIXES or ".tsv" in f.suffixes]


def _entries(source: Path, root: Path, width: int | None) -> Iterator[Entry]:
    if source.suffix in _NUMPY_SUFFIXES:
        yield numpy_entry(source, root, width)
    elif h5py.is_hdf5(source):
        yield from hdf5_entries(source, width)
    else:
        yield from tsv_entries(source, width)
