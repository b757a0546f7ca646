"""Frozen image encoders from keras-hub."""

import json
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.allocator import keep_freed_memory
from keras_vqa.errors import InputError
from keras_vqa.features.identity import BACKBONES, EncoderId
from keras_vqa.features.source import ImageFeatures
from keras_vqa.limits import MAX_REGIONS


class ImageEncoder:
    """Turns square photos into a grid of regions and a pooled vector.

    Attributes:
        model: Maps `(batch, resolution, resolution, 3)` bytes to `(regions, pooled)`.
    """

    def __init__(self, identity: EncoderId) -> None:
        if identity.is_imported:
            raise InputError(f"Photos cannot be turned into {identity}. Give a feature store.")
        if identity.folder and identity != EncoderId.of_backbone(
            identity.folder, identity.resolution, identity.grid
        ):
            raise InputError(f"The encoder {identity} has changed or moved. Put it back.")
        keep_freed_memory()
        backbone, scale, offset = _load(identity.folder or identity.name, identity.resolution)
        pixels = keras.Input((identity.resolution, identity.resolution, 3), dtype="uint8")
        scaled = keras.layers.Rescaling(scale, offset)(pixels)
        cells, pooled = _feature_map(backbone, scaled)
        side = min(identity.grid or cells.shape[1], cells.shape[1])
        if side**2 > MAX_REGIONS:
            raise InputError(f"{identity} gives over {MAX_REGIONS:,} regions. Choose a grid.")
        regions = ops.reshape(cells, (-1, cells.shape[1] ** 2, cells.shape[3]))
        if side < cells.shape[1]:
            shares = _cell_shares(cells.shape[1], side)
            regions = ops.matmul(np.kron(shares, shares), regions)
        self.model = keras.Model(pixels, (regions, pooled))
        # XLA speeds up transformers on a CPU, and slows down convolutions.
        self.model.jit_compile = keras.backend.backend() == "jax" or _is_transformer(backbone)

    def __call__(self, pixels: np.ndarray) -> list[ImageFeatures]:
        regions, pooled = (x.astype("float16") for x in self.model.predict_on_batch(pixels))
        return [ImageFeatures.of_grid(*image) for image in zip(regions, pooled, strict=True)]


def _load(preset: str, resolution: int) -> tuple[keras.Model, Any, Any]:
    import keras_hub  # Takes seconds, and only photos need it.

    shape = (resolution, resolution, 3)
    try:
        backbone = keras_hub.models.Backbone.from_preset(preset, image_shape=shape, dtype="float32")
        if isinstance(backbone, keras_hub.models.DINOV2Backbone):
            _resize_positions(backbone.embeddings)
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        if converter is not None:
            return backbone, converter.scale or 1.0, converter.offset or 0.0
        mean, std = _published_statistics(preset)
    except Exception as error:  # Each hub and converter raises its own kinds.
        reason = str(error).strip().splitlines()[0] if str(error).strip() else repr(error)
        raise InputError(
            f"The image encoder {preset} cannot be loaded: {reason}\nChoose one of "
            f"{', '.join(BACKBONES)}, a keras-hub preset such as hf://owner/name, or a folder. "
            "An encoder is downloaded on first use."
        ) from error
    return backbone, (1 / (255 * std)).tolist(), (-mean / std).tolist()


def _resize_positions(embeddings: Any) -> None:
    """Resize DINOv2's position embeddings with the cubic kernel that it was trained with.

    keras-hub uses another, which moves the features by about 2%.
    """
    given, resized = (
        embeddings.position_embeddings.numpy()[0],
        embeddings.interpolated_position_embeddings,
    )
    old, new = math.isqrt(len(given) - 1), math.isqrt(resized.shape[1] - 1)
    if embeddings.antialias_in_interpolation or old == new:
        return
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x = np.abs(centres[:, None] - taps)
    cubic = np.where(x <= 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
    shares = np.einsum("nt,nto->no", cubic, np.eye(old)[taps.clip(0, old - 1)])
    resized.assign(np.vstack([given[:1], np.kron(shares, shares) @ given[1:]])[None])


def _published_statistics(preset: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixel mean and deviation of a Transformers checkpoint, which keras-hub does not read."""
    from huggingface_hub import hf_hub_download

    name = "preprocessor_config.json"
    if preset.startswith("hf://"):
        path = Path(hf_hub_download(preset.removeprefix("hf://"), name))
    else:
        path = Path(preset, name)
    config = json.loads(path.read_bytes())
    return np.array(config["image_mean"]), np.array(config["image_std"])


def _is_transformer(backbone: keras.Model) -> bool:
    return len(backbone.outputs[0].shape) == 3


def _feature_map(backbone: keras.Model, scaled: Any) -> tuple[Any, Any]:
    """`(batch, side, side, width)` cells and a `(batch, width)` summary."""
    named = isinstance(backbone.input, dict)
    outputs = backbone({next(iter(backbone.input)): scaled} if named else scaled)
    if not _is_transformer(backbone):
        return outputs, ops.mean(outputs, axis=(1, 2))
    patch = np.ravel(backbone.patch_size)[0]
    side = min(scaled.shape[1] // patch, math.isqrt(outputs.shape[1]))
    # Class and register tokens come before the patches.
    patches = outputs[:, -(side**2) :]
    pooled = outputs[:, 0] if outputs.shape[1] > side**2 else ops.mean(patches, axis=1)
    return ops.reshape(patches, (-1, side, side, outputs.shape[2])), pooled


def _cell_shares(old: int, new: int) -> np.ndarray:
    """`(new, old)` weights that average a row of cells by overlap, so each box is exact."""
    fine = np.repeat(np.eye(old, dtype="float32"), new, axis=0)
    return fine.reshape(new, old, old).mean(axis=1)
