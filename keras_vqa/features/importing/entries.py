"""What a feature file's reader yields."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_vqa.features.source import ImageFeatures, grid_boxes
from keras_vqa.limits import MAX_REGIONS


class Imported(NamedTuple):
    """One image, loaded."""

    features: ImageFeatures
    kind: str  # "region", or a grid's size such as "14x14-grid".


class Entry(NamedTuple):
    """One image in a file. `load` raises `ValueError` if it is damaged."""

    place: str
    image_id: str
    load: Callable[[], Imported]


def from_array(array: np.ndarray, boxes: np.ndarray | None, width: int | None) -> Imported:
    """Regions or a grid in either orientation.

    The features run along the first or last axis: the one that is `width` long, or that the
    boxes leave, or else the longer.
    """
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    array = np.atleast_2d(array)
    if array.ndim > 3 or not array.size or array.dtype.kind not in "fiu":
        raise ValueError(
            f"expected regions or a grid of numbers, found {array.dtype} {array.shape}"
        )
    if width is not None:
        features_first = array.shape[-1] != width
    elif boxes is not None and array.ndim == 2:
        features_first = len(array) != len(boxes)
    elif array.ndim == 3 and len(set(array.shape)) == 2 and array.shape[0] != array.shape[2]:
        features_first = array.shape[1] == array.shape[2]
    else:
        features_first = array.shape[0] > array.shape[-1]
    if features_first:
        array = np.moveaxis(array, 0, -1)
    if width not in (None, array.shape[-1]):
        raise ValueError(f"its shape {array.shape} has no axis of width {width}")
    regions, kind = array.reshape(-1, array.shape[-1]), "region"
    if array.ndim == 3:
        boxes, kind = grid_boxes(*array.shape[:2]), "{}x{}-grid".format(*array.shape)
    if boxes is None:
        boxes = np.zeros((len(regions), 4))
    if boxes.shape != (len(regions), 4) or len(regions) > MAX_REGIONS:
        raise ValueError(
            f"it has {len(regions):,} regions and boxes of shape {boxes.shape}; expected one box "
            f"for each of at most {MAX_REGIONS:,} regions"
        )
    largest = np.finfo("float16").max
    if not (-largest <= regions.min() <= regions.max() <= largest and np.isfinite(boxes).all()):
        raise ValueError("it has values that are not finite or too large for float16")
    pooled = regions.mean(axis=0, dtype="float32")
    return Imported(ImageFeatures(regions.astype("float16"), boxes, pooled), kind)


def relative_boxes(pixels: np.ndarray, image_width: float, image_height: float) -> np.ndarray:
    """Boxes in pixels to boxes as shares of the image's sides."""
    if min(image_width, image_height) <= 0:
        raise ValueError(f"its size is {image_width} by {image_height}")
    return pixels / np.array([image_width, image_height] * 2, "float32")
