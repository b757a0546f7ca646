"""Top-down attention over an image's regions."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_positive,
    masked_softmax,
    serializable,
)
from keras_vqa.layers.dense import Projection, WeightNormDense
from keras_vqa.layers.dropout import CoherentDropout
from keras_vqa.layers.fusions import Fusion, MutanFusion, ReluProductFusion
from keras_vqa.layers.packs import one_hot, take_rows

_BILINEAR = (ReluProductFusion, MutanFusion)  # Not their subclasses, which may combine otherwise.


@serializable
class TopDownAttention(ConfiguredLayer):
    """Scores each region against the question and averages the regions by those scores.

    Anderson et al. (2018). Takes `regions` and `question` as a `Fusion` does, and returns the
    averages joined, `(..., glimpses * width)`, and the weights, `(..., regions, glimpses)`.

    Args:
        fusion: Merges a region with the question.
        glimpses: Number of separate attention maps.
        hidden_units: Width of a ReLU layer between the fusion and the scores, if any.
        dropout: Rate of a mask on the fusion's output.
        weight_norm: Whether the scoring layer is a `WeightNormDense`.
        seed: Seeds the mask.

    Call arguments:
        region_mask: Shaped like `regions` without its last axis; true for real regions.
        image_index: As for a `Fusion`.
        values: What is averaged, if not `regions`.

    >>> attention = TopDownAttention(MutanFusion(8), glimpses=2)
    >>> seen, weights = attention(keras.Input((36, 32)), keras.Input((16,)))
    >>> seen.shape, weights.shape
    ((None, 64), (None, 36, 2))
    """

    def __init__(
        self,
        fusion: Fusion | dict[str, Any],
        glimpses: int = 1,
        hidden_units: int = 0,
        dropout: float = 0.0,
        weight_norm: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(glimpses=glimpses)
        self.fusion = keras.layers.deserialize(fusion) if isinstance(fusion, dict) else fusion
        self.glimpses, self.hidden_units, self.weight_norm = glimpses, hidden_units, weight_norm
        self.dropout, self.seed = dropout, seed

    def build(self, regions_shape: Shape, question_shape: Shape) -> None:
        if not self.fusion.built:
            self.fusion.build(regions_shape, question_shape)
        shape = (None, self.fusion.units)
        self.fused_dropout = self.child(
            CoherentDropout, "dropout", shape, rate=self.dropout, seed=self.seed
        )
        if self.hidden_units:
            self.hidden = self.child(Projection, "hidden", shape, self.hidden_units, "relu")
            shape = (None, self.hidden_units)
        scorer = WeightNormDense if self.weight_norm else Projection
        # A bias would cancel in the softmax.
        self.scorer = self.child(scorer, "scorer", shape, self.glimpses, use_bias=False)

    def call(
        self,
        regions: Tensor,
        question: Tensor,
        region_mask: Tensor | None = None,
        image_index: Tensor | None = None,
        values: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        is_bilinear = type(self.fusion) in _BILINEAR and not self.hidden_units
        if is_bilinear and image_index is not None and not training:
            scores = self._bilinear_scores(regions, question, image_index)
        else:
            fused = self.fusion(regions, question, image_index=image_index, training=training)
            fused = self.fused_dropout(fused, training=training)
            scores = self.scorer(self.hidden(fused) if self.hidden_units else fused)
        mask = None if region_mask is None else take_rows(region_mask, image_index)[..., None]
        weights = ops.cast(masked_softmax(scores, mask, axis=-2), self.compute_dtype)
        return pool_regions(regions if values is None else values, weights, image_index), weights

    def _bilinear_scores(self, regions: Tensor, question: Tensor, image_index: Tensor) -> Tensor:
        """The scorer goes into the question, so that a region's score is one dot product."""
        keys, query = self.fusion.vision_side(regions), self.fusion.question_side(question)
        packs, images, count, width = ops.shape(keys)
        kernel = ops.tile(self.scorer.kernel, (width // self.fusion.units, 1))
        query = ops.reshape(query[:, :, None] * ops.transpose(kernel), (packs, -1, width))
        pairs = ops.einsum("pku,pqu->pqk", ops.reshape(keys, (packs, -1, width)), query)
        pairs = ops.reshape(pairs, (packs, -1, self.glimpses, images, count))
        owner = one_hot(image_index, images, pairs.dtype)[:, :, None, :, None]
        return self.scorer.scaled(ops.swapaxes(ops.sum(pairs * owner, axis=3), -1, -2))

    def compute_output_shape(
        self, regions_shape: Shape, question_shape: Shape, values_shape: Shape | None = None
    ) -> tuple[Shape, Shape]:
        leading, width = question_shape[:-1], (values_shape or regions_shape)[-1]
        return (*leading, self.glimpses * width), (*leading, regions_shape[-2], self.glimpses)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fusion": keras.layers.serialize(self.fusion)}


def pool_regions(regions: Tensor, weights: Tensor, image_index: Tensor | None) -> Tensor:
    """Sum regions by `(..., regions, glimpses)` weights into `(..., glimpses * width)`."""
    *leading, _, glimpses = ops.shape(weights)
    weights = ops.swapaxes(weights, -1, -2)
    if image_index is not None:
        # The small weights are moved to their image's place, so the regions are never copied.
        packs, images, count, width = ops.shape(regions)
        owner = one_hot(image_index, images, weights.dtype)[:, :, None, :, None]
        weights = ops.reshape(owner * weights[:, :, :, None, :], (packs, -1, images * count))
        regions = ops.reshape(regions, (packs, images * count, width))
    return ops.reshape(ops.matmul(weights, regions), (*leading, glimpses * regions.shape[-1]))
