"""Decoding photos."""

import os
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.limits import MAX_PIXELS

Photo = PathLike | IO[bytes] | Image.Image

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
# Pillow would also turn a photo by these. Browsers and an exported model do not.
_OTHER_ORIENTATIONS = ("xmp", "XML:com.adobe.xmp", "Raw profile type exif")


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
