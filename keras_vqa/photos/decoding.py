"""Decoding photos.

A model keeps the rule that its training photos were decoded by:

1. Upright, on white, and with all of 16 bits taken for the range of brightness.
2. Also converted to sRGB by its colour profile, and with 16-bit files scaled by the bits they use.
"""

import io
import os
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageCms, ImageOps

from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.limits import MAX_PIXELS
from keras_vqa.photos.depth import by_used_bits
from keras_vqa.photos.formats import PILLOW_FORMATS, file_format, not_a_photo

Photo = PathLike | IO[bytes] | Image.Image

DECODING = 2  # The rule of new stores and runs.

# Pillow would also turn a photo by these. Browsers and an exported model do not.
_OTHER_ORIENTATIONS = ("xmp", "XML:com.adobe.xmp", "Raw profile type exif")
_MODES_OF_PROFILES = {"GRAY": ("1", "L", "LA"), "CMYK": ("CMYK",)}


def open_photo(photo: Photo, decoding: int = DECODING) -> Image.Image:
    """Decode a photo as a viewer shows it: upright, in sRGB, and on white where transparent.

    Args:
        photo: A path, an open binary file or a Pillow image. The format is told by content.
        decoding: The rule to follow. A model's is `EncoderId.decoding`.
    """
    is_path = isinstance(photo, str | os.PathLike)
    name = photo if is_path else "The photo"
    try:
        if isinstance(photo, Image.Image):
            return _as_shown(by_used_bits(photo.copy()) if decoding > 1 else photo.copy(), decoding)
        with Path(photo).open("rb") if is_path else nullcontext(photo) as file:  # type: ignore[arg-type]
            return _decode(file if file.seekable() else io.BytesIO(file.read()), decoding)  # type: ignore[union-attr,arg-type]
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} {error}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"{name} cannot be read: {reason}") from None


def photo_pixels(
    photo: Photo, resolution: int, decoding: int = DECODING, resampling: str = "bilinear"
) -> np.ndarray:
    """The whole photo, stretched to a square, as `(resolution, resolution, 3)` bytes."""
    return square_pixels(open_photo(photo, decoding), resolution, resampling)


def square_pixels(image: Image.Image, resolution: int, resampling: str) -> np.ndarray:
    """`photo_pixels` for what `open_photo` returned."""
    # Width first, as in an export. Pillow rounds after each axis, in an order of its choosing.
    for size in ((resolution, image.height), (resolution, resolution)):
        image = image.resize(size, Image.Resampling[resampling.upper()])
    return np.asarray(image)


def _decode(file: IO[bytes], decoding: int) -> Image.Image:
    image = _open(file)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return _as_shown(by_used_bits(image, file) if decoding > 1 else image, decoding)


def _open(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=PILLOW_FORMATS)
    except Image.UnidentifiedImageError:
        from pillow_heif import HeifImageFile  # Registering it would change the user's Pillow.

    file.seek(0)
    try:
        return HeifImageFile(file)
    except SyntaxError:
        raise Image.UnidentifiedImageError(not_a_photo(file_format(file))) from None


def _as_shown(image: Image.Image, decoding: int) -> Image.Image:
    image.load()
    for key in _OTHER_ORIENTATIONS:
        image.info.pop(key, None)
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile") if decoding > 1 else None
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
        values = np.asarray(image, "float32")
        white = 65535 if image.mode.startswith("I;16") else max(values.max(), 1)
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype("uint8"))
    if not image.has_transparency_data:
        return _in_srgb(image, profile)
    opacity = image.convert("RGBA").getchannel("A")
    colours = _in_srgb(image.convert("RGBA") if image.mode == "P" else image, profile)
    colours.putalpha(opacity)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), colours).convert("RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Like a viewer, this passes over a profile that is damaged or is for other channels."""
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            space = source.profile.xcolor_space.strip()
            if space == "RGB" or image.mode in _MODES_OF_PROFILES.get(space, ()):
                channels = image.convert("L" if space == "GRAY" else space)
                srgb = ImageCms.createProfile("sRGB")
                transform = ImageCms.buildTransform(source, srgb, channels.mode, "RGB")
                image = transform.apply(channels)
        except (OSError, ImageCms.PyCMSError):
            pass
    return image.convert("RGB")
