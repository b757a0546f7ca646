"""Other projects' feature files in, a feature store out."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from keras_vqa.console import note, progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features.identity import EncoderId
from keras_vqa.features.importing.arrays import hdf5_entries, numpy_entry
from keras_vqa.features.importing.entries import Entry
from keras_vqa.features.importing.tsv import tsv_entries
from keras_vqa.features.source import ImageFeatures
from keras_vqa.features.store import FeatureStore, write_store
from keras_vqa.files import PathLike, as_paths

__all__ = ["import_features"]

_NUMPY_SUFFIXES = (".npy", ".npz")


def import_features(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    name: str | None = None,
    width: int | None = None,
    skip_damaged: bool = False,
) -> FeatureStore:
    """Stream feature files into one store.

    Args:
        sources: Bottom-up TSV files, HDF5 files, and .npz or .npy files or folders of them.
        name: Tells these features from others of the same shape, so that a model refuses those.
        width: The features' width, where an array's orientation would be ambiguous.
        skip_damaged: Lists damaged images and leaves them out, instead of stopping.
    """
    shape: list[str] = []

    def images() -> Iterator[tuple[str, ImageFeatures]]:
        seen: dict[str, tuple[str, int]] = {}
        with progress_bar("Images", None) as advance:
            for entry in (e for source in as_paths(sources) for e in _entries(Path(source), width)):
                try:
                    image, kind = entry.load()
                    shape[:] = shape or [kind, f"{image.regions.shape[1]} wide"]
                    if [kind, f"{image.regions.shape[1]} wide"] != shape:
                        raise ValueError(
                            f"it has {kind} features {image.regions.shape[1]} wide, after "
                            f"{shape[0]} features {shape[1]}"
                        )
                    checksum = zlib.crc32(image.pooled.tobytes())
                    place, first = seen.setdefault(entry.image_id, (entry.place, checksum))
                    if first != checksum:
                        raise ValueError(f"{place} has other features for the same image")
                except (ValueError, OSError, IndexError) as error:
                    problem = f"{entry.place}, image {entry.image_id}: {error}"
                    if not skip_damaged:
                        raise InputError(f"{problem}. --skip-damaged leaves it out.") from None
                    note(f"Skipped {problem}")
                    continue
                if place is entry.place:
                    yield entry.image_id, image
                advance(1)

    return write_store(out, images(), lambda: EncoderId(name or shape[0]))


def _entries(source: Path, width: int | None) -> Iterator[Entry]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir():
        files = [f for f in sorted(source.rglob("*")) if not f.name.startswith(".") and f.is_file()]
        for file in files:
            if file.suffix in _NUMPY_SUFFIXES:
                yield numpy_entry(file, source, width)
            elif ".tsv" in file.suffixes:
                yield from _entries(file, width)
    elif source.suffix in _NUMPY_SUFFIXES:
        yield numpy_entry(source, source.parent, width)
    elif h5py.is_hdf5(source):
        yield from hdf5_entries(source, width)
    else:
        with source.open("rb") as stream:
            is_gzipped = stream.read(2) == b"\x1f\x8b"
        try:
            yield from tsv_entries(source, is_gzipped, width)
        except (EOFError, zlib.error) as error:
            raise InputError(f"{source} is cut short or damaged: {error}") from None
