"""Finding the photos under a folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from keras_vqa.errors import InputError
from keras_vqa.files import PathLike, as_paths
from keras_vqa.photos.names import PHOTO_SUFFIXES, ImageIndex


class PhotoFolders:
    """The photos under one or more folders."""

    def __init__(self, folders: PathLike | Sequence[PathLike]) -> None:
        roots = as_paths(folders)
        found = [(Path(root), name) for root in roots for name in _find_photos(root)]
        self._paths = [root / name for root, name in found]
        names = [name if len(roots) == 1 else (root / name).as_posix() for root, name in found]
        self.index = ImageIndex(names, ", ".join(map(str, roots)))

    def path(self, position: int) -> Path:
        return self._paths[position]


def _find_photos(folder: PathLike) -> list[str]:
    """Paths of the photos under `folder`, relative to it. Hidden files are left out."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith(".")]
        inner = Path(parent).relative_to(folder)
        found += [
            (inner / name).as_posix()
            for name in names
            if not name.startswith(".") and Path(name).suffix[1:].lower() in PHOTO_SUFFIXES
        ]
    if not found:
        raise InputError(f"{folder} holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))}).")
    return sorted(found)
