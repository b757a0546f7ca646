"""From a pack's regions to what each question sees."""

from typing import Any, NamedTuple

import keras
from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import Inputs
from keras_vqa.models.taps import tap
from keras_vqa.settings import Settings


class Seen(NamedTuple):
    """Each question's image, as one vector."""

    vision: Tensor  # (packs, questions, glimpses * width)
    attention: Tensor | None  # (packs, questions, regions, glimpses)


def image_inputs(settings: Settings) -> tuple[str, ...]:
    return ("pooled",) if settings.model.vision == "pooled" else ("regions", "region_mask")


def hide_image(inputs: Inputs) -> Inputs:
    """The inputs with every image replaced by the same single region."""
    hidden = {
        "pooled": ops.ones_like,
        "regions": lambda regions: ops.ones_like(regions[:, :, :1]),
        "region_mask": lambda mask: mask[:, :, :1],
        "boxes": lambda boxes: ops.zeros_like(boxes[:, :, :1]),
    }
    return {name: hidden[name](x) if name in hidden else x for name, x in inputs.items()}


def scaled_regions(inputs: Inputs, settings: Settings) -> Tensor:
    """`(packs, images, regions, width)`, or without the regions axis if pooled."""
    regions = inputs["pooled" if "pooled" in inputs else "regions"]
    if settings.model.scaling == "unit":
        return keras.layers.UnitNormalization(dtype="float32")(regions)
    if settings.model.scaling == "standard":
        return layers.Standardize(name="standardize")(regions)
    return regions


def whole_image(regions: Tensor, inputs: Inputs) -> Seen:
    """The pooled vector or the regions' mean, for a model without attention."""
    if "region_mask" in inputs:
        regions = layers.MaskedMean()(regions, inputs["region_mask"])
    return Seen(tap("vision", layers.SpreadImages()(regions, inputs["image_index"])), None)


def attend(
    regions: Tensor,
    inputs: Inputs,
    settings: Settings,
    masks: Masks,
    *,
    fusion: layers.Fusion,
    keys: Tensor,
    query: Tensor,
    **options: Any,
) -> Seen:
    """The regions, averaged by how well their `keys` match the `query` under `fusion`."""
    attention = layers.TopDownAttention(
        fusion,
        glimpses=settings.model.glimpses,
        dropout=masks.rate("attention"),
        seed=masks.seed(),
        name="attention",
        **options,
    )
    pools_dropped = settings.dropout.pool_dropped_regions
    values = masks(regions, "regions") if pools_dropped else regions
    vision, weights = attention(keys, query, inputs["region_mask"], inputs["image_index"], values)
    vision = tap("vision", vision)
    return Seen(masks.mark_dropped(vision) if pools_dropped else vision, weights)
