"""Attention, painted over a photo."""

import base64
import io
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw

from keras_vqa.features.source import grid_boxes
from keras_vqa.photos import Photo, open_photo

# Both are multiples of the weight that even attention gives each region.
_NEARLY_EVEN, _FULL_BRIGHTNESS = 1.5, 4
_OUTLINED_BOXES = 3


class AttentionMap(NamedTuple):
    """One glimpse's attention over a photo, and what it shows in a few words."""

    picture: Image.Image
    caption: str


def preview(photo: Photo | None, side: int = 480) -> Image.Image:
    """The photo with its longer side `side` pixels long; without one, a grey sheet."""
    image = Image.new("RGB", (side, side), "grey") if photo is None else open_photo(photo)
    scale = side / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def attention_maps(
    image: Image.Image, boxes: np.ndarray | None, attention: np.ndarray | None
) -> list[AttentionMap]:
    """A map for each glimpse of `(regions, glimpses)` attention; none if it has no boxes.

    A map is stretched to its peak only where that stands out, so even attention looks even.
    """
    if attention is None or boxes is None or not boxes.any():
        return []
    count, columns = len(boxes), len(np.unique(boxes[:, 0]))
    grid = (count // columns, columns)
    is_grid = count % columns == 0 and np.allclose(boxes, grid_boxes(*grid), atol=1e-4)
    maps = []
    for number, weights in enumerate(attention[:count].T.astype("float32"), 1):
        shares = weights / max(weights.sum(), 1e-30)
        peak, even = float(shares.max()), 1 / count
        light = shares / max(peak, min(1, _FULL_BRIGHTNESS * even))
        if is_grid:
            picture = _heat_map(image, light.reshape(grid))
        else:
            picture = _lit_boxes(image, boxes, light, outlined=shares >= _NEARLY_EVEN * even)
        name = f"Glimpse {number}" if attention.shape[1] > 1 else "Attention"
        spread = f"{peak:.0%} on the brightest of {count} regions"
        if peak < _NEARLY_EVEN * even:
            spread = "nearly even, so no place stands out"
        maps.append(AttentionMap(picture, f"{name}: {spread}"))
    return maps


def _heat_map(image: Image.Image, cells: np.ndarray) -> Image.Image:
    # The backbone saw the whole photo stretched, so the grid stretches back over all of it.
    heat = np.asarray(Image.fromarray(cells).resize(image.size, Image.Resampling.BICUBIC))
    colours = matplotlib.colormaps["inferno"](heat.clip(0, 1), bytes=True)[..., :3]
    return Image.blend(image, Image.fromarray(colours), 0.5)


def _lit_boxes(
    image: Image.Image, boxes: np.ndarray, light: np.ndarray, outlined: np.ndarray
) -> Image.Image:
    corners = np.sort((boxes * (image.size * 2)).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    mask, order = Image.new("L", image.size, 64), np.argsort(light)
    for at in order:
        ImageDraw.Draw(mask).rectangle(corners[at].tolist(), fill=int(64 + 191 * light[at]))
    lit = Image.composite(image, Image.new("RGB", image.size), mask)
    for at in order[-_OUTLINED_BOXES:]:
        if outlined[at]:
            width = 1 + round(3 * light[at])
            ImageDraw.Draw(lit).rectangle(corners[at].tolist(), outline="#ffd21f", width=width)
    return lit


def data_url(image: Image.Image) -> str:
    """The picture as a JPEG that a page can hold inline."""
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
