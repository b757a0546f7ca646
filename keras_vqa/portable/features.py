"""Imported features, which stand in for a photo where no backbone can encode one."""

import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_vqa.backbones.regions import ImageFeatures
from keras_vqa.errors import InputError
from keras_vqa.limits import MAX_REGIONS

_EXPONENT = 0x7C00  # All set in a NaN or an infinity.


def given_features(source: Any, width: int, needs_pooled: bool) -> ImageFeatures:
    """From an `.npz` file or a dict: `regions`, and maybe `boxes` and `pooled`, as in a store."""
    wanted = (
        "This model was trained on imported features, so in place of a photo it takes an .npz "
        f"file or a dict with `regions`, of shape (regions, {width})"
    )
    try:
        arrays = source if isinstance(source, Mapping) else np.load(source)
        regions = np.asarray(arrays["regions"], "float16")
        boxes = np.asarray(arrays.get("boxes", np.zeros((len(regions), 4))), "float32")
        pooled = np.asarray(arrays.get("pooled", np.zeros(width)), "float16")
        if needs_pooled and "pooled" not in arrays:
            pooled = regions.mean(axis=0, dtype="float32").astype("float16")
    except (ValueError, LookupError, AttributeError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{wanted}.") from None
    shapes, count = (regions.shape, boxes.shape, pooled.shape), len(regions)
    if shapes != ((count, width), (count, 4), (width,)) or not 0 < count <= MAX_REGIONS:
        raise InputError(
            f"{wanted}, and maybe `boxes` (regions, 4) and `pooled` ({width},). Received: {shapes}"
        )
    # By their exponents' bits, since NumPy is slow in float16.
    exponents = ((half.view("uint16") & _EXPONENT).max() for half in (regions, pooled))
    if _EXPONENT in exponents or not np.isfinite(boxes).all():
        raise InputError("The features hold a NaN, or a number too large for float16.")
    return ImageFeatures(regions, boxes, pooled)
