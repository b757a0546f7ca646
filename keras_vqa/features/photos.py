"""Finding and decoding photos."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from keras_vqa.errors import InputError
from keras_vqa.features.names import PHOTO_SUFFIXES, ImageIndex
from keras_vqa.files import PathLike, as_paths
from keras_vqa.limits import MAX_PIXELS

Photo = PathLike | IO[bytes] | Image.Image

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
# Pillow would also turn a photo by these. Browsers and an exported model do not.
_OTHER_ORIENTATIONS = ("xmp", "XML:com.adobe.xmp", "Raw profile type exif")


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


def open_photo(photo: Photo) -> Image.Image:
    """Decode a photo to RGB as a viewer shows it: upright, and on white where transparent."""
    name = photo if isinstance(photo, str | os.PathLike) else "The photo"
    try:
        if isinstance(photo, Image.Image):
            return _as_shown(photo.copy())
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(photo, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _as_shown(image)
    except Image.DecompressionBombError:
        raise InputError(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is not a {', '.join(_FORMATS)} image.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def photo_pixels(photo: Photo, resolution: int) -> np.ndarray:
    """The whole photo, stretched to a square, as `(resolution, resolution, 3)` bytes."""
    image = open_photo(photo)
    # Width first, as in an export. Pillow rounds after each axis, in an order of its choosing.
    for size in ((resolution, image.height), (resolution, resolution)):
        image = image.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(image)


def _as_shown(image: Image.Image) -> Image.Image:
    image.load()
    for key in _OTHER_ORIENTATIONS:
        image.info.pop(key, None)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
        values = np.asarray(image, "float32")
        white = 65535 if image.mode.startswith("I;16") else max(values.max(), 1)
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype("uint8"))
    if image.has_transparency_data:
        white_sheet = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white_sheet, image.convert("RGBA"))
    return image.convert("RGB")
