"""Telling what a file is by its content."""

import os
from pathlib import Path
from typing import IO

from keras_vqa.files import PathLike

PHOTO_FORMATS = "JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC or AVIF"
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")

# Where a name fits both, a converted copy is taken before the camera's own file.
COMMON_SUFFIXES = frozenset({"jpg", "jpeg", "png", "webp", "tif", "tiff", "bmp", "gif"})
PHOTO_SUFFIXES = COMMON_SUFFIXES | {"jfif", "jpe", "heic", "heif", "hif", "avif"}

_READABLE = {"JPG", "PNG", "APNG", "WEBP", "TIF", "BMP", "GIF", "HEIC", "AVIF"}
_OTHER_PICTURES = {
    "DCM": "DICOM",
    "JXL": "JPEG XL",
    "JPX": "JPEG 2000",
    "JXR": "JPEG XR",
    "CR2": "Canon raw",
    "PSD": "Photoshop",
}


def file_format(file: PathLike | IO[bytes]) -> str:
    """A name such as PNG, DICOM or PDF; empty if the content says nothing or cannot be read."""
    import filetype

    if isinstance(file, str | os.PathLike) and not Path(file).is_file():  # A pipe would block.
        return ""
    try:
        kind = (filetype.guess_extension(file) or "").upper()
    except (OSError, TypeError):
        return ""
    return _OTHER_PICTURES.get(kind, kind)


def is_photo(format_name: str) -> bool:
    """Whether files of this `file_format` are decoded."""
    return format_name in _READABLE


def is_other_picture(format_name: str) -> bool:
    """Whether files of this `file_format` hold a picture that is not decoded."""
    return format_name in _OTHER_PICTURES.values()


def not_a_photo(format_name: str) -> str:
    """Ends a sentence that begins with the file's name."""
    if is_photo(format_name):
        return f"is a damaged {format_name} file. Copy or download it again."
    if format_name:
        return f"is a {format_name} file, which is not supported. Convert it to PNG or JPEG."
    return f"is not a {PHOTO_FORMATS} image."
