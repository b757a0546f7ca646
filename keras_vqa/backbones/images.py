"""Frozen image backbones from keras-hub."""

import json
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.backbones.grids import cell_shares, resize_positions
from keras_vqa.backbones.hub import backbone_folder, loading
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.readers import reader_kind, resampling_of
from keras_vqa.backbones.regions import ImageFeatures
from keras_vqa.backbones.siglip import SiglipImages, is_siglip
from keras_vqa.errors import InputError
from keras_vqa.limits import MAX_REGIONS
from keras_vqa.photos import Photo, photo_pixels


class ImageBackbone:
    """Turns square photos into a grid of regions and a pooled vector.

    Attributes:
        model: Maps `(batch, resolution, resolution, 3)` bytes to `(regions, pooled)`.
    """

    def __init__(self, identity: EncoderId) -> None:
        if identity.is_imported:
            raise InputError(f"Photos cannot be turned into {identity}. Give a feature store.")
        self.identity, folder = identity, backbone_folder(identity)
        pixels = keras.Input((identity.resolution, identity.resolution, 3), dtype="uint8")
        with loading(identity):
            if folder and is_siglip(folder):
                tower = SiglipImages(folder, identity.resolution)
                scaled = _published_scaling(folder)(pixels)
                outputs, is_transformer = tower(scaled, _side(identity, tower.side)), True
            elif folder and (kind := reader_kind(identity)):
                tower = kind.load().image_tower(folder, identity.resolution)
                patches = tower(_published_scaling(folder)(pixels))
                outputs, is_transformer = (patches[:, 1:], patches[:, 0]), True
            else:
                backbone, scaling = _load(str(folder or identity.name), identity.resolution)
                cells, pooled = _feature_map(backbone, scaling(pixels))
                outputs = _averaged(cells, _side(identity, cells.shape[1])), pooled
                is_transformer = _is_transformer(backbone)
        self.model = keras.Model(pixels, outputs)
        self.shape: tuple[int, int] = outputs[0].shape[1:]  # Regions, and their width.
        # XLA speeds up transformers on a CPU, and slows down convolutions.
        self.model.jit_compile = keras.backend.backend() == "jax" or is_transformer

    def __call__(self, pixels: np.ndarray) -> list[ImageFeatures]:
        """The features of a batch of `photo_pixels`."""
        regions, pooled = (x.astype("float16") for x in self.model.predict_on_batch(pixels))
        return [ImageFeatures.of_grid(*image) for image in zip(regions, pooled, strict=True)]

    def encode(self, photo: Photo) -> ImageFeatures:
        """One photo's features, decoded by the rule of `identity`."""
        given = self.identity
        pixels = photo_pixels(photo, given.resolution, given.decoding, resampling_of(given))
        return self(np.stack([pixels]))[0]


def _side(identity: EncoderId, cells: int) -> int:
    side = min(identity.grid or cells, cells)
    if side**2 > MAX_REGIONS:
        raise InputError(f"{identity} gives over {MAX_REGIONS:,} regions. Choose a grid.")
    return side


def _averaged(cells: Any, side: int) -> Any:
    regions = ops.reshape(cells, (-1, cells.shape[1] ** 2, cells.shape[3]))
    if side == cells.shape[1]:
        return regions
    return ops.matmul(cell_shares(cells.shape[1], side), regions)


def _load(preset: str, resolution: int) -> tuple[keras.Model, keras.layers.Rescaling]:
    import keras_hub  # Takes seconds, and only photos need it.

    shape = (resolution, resolution, 3)
    backbone = keras_hub.models.Backbone.from_preset(preset, image_shape=shape, dtype="float32")
    if isinstance(backbone, keras_hub.models.DINOV2Backbone):
        _resize_positions(backbone.embeddings)
    converter = keras_hub.layers.ImageConverter.from_preset(preset)
    if converter is None:
        return backbone, _published_scaling(Path(preset))
    return backbone, keras.layers.Rescaling(converter.scale or 1.0, converter.offset or 0.0)


def _resize_positions(embeddings: Any) -> None:
    """Resize DINOv2's position embeddings with the cubic kernel that it was trained with.

    keras-hub uses another, which moves the features by about 2%.
    """
    if not embeddings.antialias_in_interpolation:
        given = embeddings.position_embeddings.numpy()[0]
        resized = embeddings.interpolated_position_embeddings
        patches = resize_positions(given[1:], math.isqrt(resized.shape[1] - 1))
        resized.assign(np.vstack([given[:1], patches])[None])


def _published_scaling(folder: Path) -> keras.layers.Rescaling:
    """By the pixel mean and deviation of a Transformers checkpoint, which keras-hub ignores."""
    config = json.loads((folder / "preprocessor_config.json").read_bytes())
    mean, std = np.array(config["image_mean"]), np.array(config["image_std"])
    return keras.layers.Rescaling((1 / (255 * std)).tolist(), (-mean / std).tolist())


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
