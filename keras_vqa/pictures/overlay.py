"""Attention, painted over a photo."""

import base64
import io

import matplotlib
import numpy as np
from PIL import Image, ImageDraw

from keras_vqa.features.source import grid_boxes
from keras_vqa.photos import Photo, open_photo

_OUTLINED_BOXES = 3


def preview(photo: Photo | None, side: int = 480) -> Image.Image:
    """The photo with its longer side `side` pixels long; without one, a grey sheet."""
    image = Image.new("RGB", (side, side), "grey") if photo is None else open_photo(photo)
    scale = side / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def overlays(
    image: Image.Image, boxes: np.ndarray | None, attention: np.ndarray | None
) -> list[Image.Image]:
    """One picture for each glimpse of `(regions, glimpses)` attention; none if it has no boxes."""
    if attention is None or boxes is None or not boxes.any():
        return []
    columns = len(np.unique(boxes[:, 0]))
    grid = (len(boxes) // columns, columns)
    is_grid = len(boxes) % columns == 0 and np.allclose(boxes, grid_boxes(*grid), atol=1e-4)
    weights = (attention / attention.max(axis=0)).astype("float32").T
    if is_grid:
        return [_heat_map(image, glimpse.reshape(grid)) for glimpse in weights]
    return [_lit_boxes(image, boxes, glimpse) for glimpse in weights]


def _heat_map(image: Image.Image, cells: np.ndarray) -> Image.Image:
    # The encoder saw the whole photo stretched, so the grid stretches back over all of it.
    heat = np.asarray(Image.fromarray(cells).resize(image.size, Image.Resampling.BICUBIC)).clip(
        0, 1
    )
    colours = matplotlib.colormaps["inferno"](heat, bytes=True)[..., :3]
    return Image.blend(image, Image.fromarray(colours), 0.5)


def _lit_boxes(image: Image.Image, boxes: np.ndarray, weights: np.ndarray) -> Image.Image:
    corners = np.sort((boxes * (image.size * 2)).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    light, order = Image.new("L", image.size, 64), np.argsort(weights)
    for at in order:
        ImageDraw.Draw(light).rectangle(corners[at].tolist(), fill=int(64 + 191 * weights[at]))
    lit = Image.composite(image, Image.new("RGB", image.size), light)
    for at in order[-_OUTLINED_BOXES:]:
        if weights[at] > 0.1:
            width = 1 + round(3 * weights[at])
            ImageDraw.Draw(lit).rectangle(corners[at].tolist(), outline="#ffd21f", width=width)
    return lit


def data_url(image: Image.Image) -> str:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
