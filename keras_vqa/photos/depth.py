"""16-bit files, of which medical and machine-vision cameras fill only the low 10 or 12 bits."""

import sys
from typing import IO

import numpy as np
from PIL import Image

DEPTHS = (8, 10, 12, 14, 16)

# Pillow keeps only the high byte of a colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA")
    for order, other in _OTHER_ORDER.items()
} | {"LA;16B": "RGBA"}


def by_used_bits(image: Image.Image, file: IO[bytes] | None = None) -> Image.Image:
    """A 16-bit image in 8 bits, by the least of `DEPTHS` that holds its values. Others as they are.

    Args:
        file: What `image` was opened from, if it is not loaded yet. Colour needs it.
    """
    if image.mode.startswith("I;16"):
        pixels = _top_bits(np.asarray(image))
    elif file is not None and (layout := _layout(image)) in _LOW_BYTES:
        pixels = np.array(image)
        if pixels[..., :3].max() >> (DEPTHS[-2] - 8):
            return image
        low = _read_as(file, _LOW_BYTES[layout])
        low = low[..., 1:2] if layout == "LA;16B" else low[..., :3]
        pixels[..., :3] = _top_bits(pixels[..., :3].astype("uint16") << 8 | low)
    else:
        return image
    result = Image.fromarray(pixels)
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result


def _top_bits(values: np.ndarray) -> np.ndarray:
    used = int(values.max()).bit_length()
    return (values >> (next(depth for depth in DEPTHS if depth >= used) - 8)).astype("uint8")


def _layout(image: Image.Image) -> str:
    """Pillow's "raw mode": how a PNG or TIFF file holds a pixel."""
    if image.format not in ("PNG", "TIFF") or not image.tile:  # type: ignore[attr-defined]
        return ""
    arguments = image.tile[0].args  # type: ignore[attr-defined]
    return arguments if isinstance(arguments, str) else arguments[0]


def _read_as(file: IO[bytes], layout: str) -> np.ndarray:
    image = Image.open(file, formats=("PNG", "TIFF"))
    image.tile = [
        tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
        for tile in image.tile
    ]
    return np.asarray(image)
