"""Layers for image features that lie in one space with the vectors of words and answers."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    constructor_config,
    masked_softmax,
    project,
    serializable,
)
from keras_vqa.layers.packs import join_lanes, take_rows, word_membership

RELATIONS = 6
_LARGEST_EXPONENT = 30.0
_TINY = 1e-20


@serializable
class FixedProjection(keras.layers.Dense):
    """A frozen `Dense` without a bias, whose kernel starts as zeros and is then assigned.

    >>> layer = FixedProjection(3)
    >>> layer(keras.Input((8,))).shape, layer.trainable_weights
    ((None, 3), [])
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        frozen = kwargs | {"trainable": False}
        super().__init__(units, use_bias=False, kernel_initializer="zeros", **frozen)

    def call(self, inputs: Tensor) -> Tensor:
        return project(inputs, self.kernel)

    def get_config(self) -> dict[str, Any]:
        return constructor_config(self)


@serializable
class PickWords(ConfiguredLayer):
    """For each question and head, its words' `vectors` averaged by a softmax of `scores`.

    `(packs, lanes, steps, width)` vectors and `(packs, lanes, steps, heads)` scores give
    `(packs, questions, heads, width)`.
    """

    def call(
        self, vectors: Tensor, scores: Tensor, question_index: Tensor, image_index: Tensor
    ) -> Tensor:
        is_own = word_membership(question_index, image_index, "bool")[:, :, None]
        scores = ops.swapaxes(join_lanes(scores), 1, 2)[:, None]
        weights = ops.cast(masked_softmax(scores, is_own, axis=-1), self.compute_dtype)
        packs, questions, heads, words = ops.shape(weights)
        picked = ops.matmul(ops.reshape(weights, (packs, -1, words)), join_lanes(vectors))
        return ops.reshape(picked, (packs, questions, heads, vectors.shape[-1]))

    def compute_output_shape(
        self, vectors_shape: Shape, scores_shape: Shape, image_index_shape: Shape
    ) -> Shape:
        return (*image_index_shape, scores_shape[-1], vectors_shape[-1])


@serializable
class RelativeAttention(ConfiguredLayer):
    """Attention on what is asked for, in some relation to a thing that the question names.

    With a = softmax(regions · anchor), region r gets the score
    `regions[r] · target + log Σ_s a[s] exp(relation · φ(r, s))`, where φ holds the offset from
    the centre of box s to that of box r, its absolute value and its sign.

    Call arguments:
        regions, boxes, region_mask: `(packs, images, regions, ...)`.
        target, anchor: `(packs, questions, members, width)`.
        relation: `(packs, questions, members, 6)`.

    Returns:
        Each member's average of the regions; the members' mean weights as one glimpse,
        `(packs, questions, regions, 1)`; and each one's, `(packs, questions, members, regions)`.
    """

    def call(
        self,
        regions: Tensor,
        boxes: Tensor,
        region_mask: Tensor,
        image_index: Tensor,
        target: Tensor,
        anchor: Tensor,
        relation: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        regions, mask = take_rows(regions, image_index), take_rows(region_mask, image_index)
        queries = ops.concatenate([target, anchor], axis=2)
        matches = ops.cast(ops.einsum("pqmw,pqrw->pqmr", queries, regions), "float32")
        wanted, named = ops.split(matches, 2, axis=2)
        named = masked_softmax(named, mask[:, :, None], axis=-1)

        centres = take_rows(boxes[..., :2] + boxes[..., 2:], image_index)  # From 0 to 2.
        offset = centres[:, :, None] - centres[:, :, :, None]
        # A steep ramp, since rounding would give the sign of two equal centres at random.
        layout = ops.concatenate([offset, ops.abs(offset), ops.clip(10 * offset, -1, 1)], axis=-1)
        fit = ops.cast(ops.einsum("pqmk,pqsrk->pqmsr", relation, layout), "float32")
        fit = ops.exp(ops.clip(fit, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        nearby = ops.log(ops.sum(named[..., None] * fit, axis=-2) + _TINY)

        weights = masked_softmax(wanted + nearby, mask[:, :, None], axis=-1)
        weights = ops.cast(weights, self.compute_dtype)
        return ops.matmul(weights, regions), ops.mean(weights, axis=2)[..., None], weights

    def compute_output_shape(self, regions_shape: Shape, target_shape: Shape) -> tuple[Shape, ...]:
        count = regions_shape[-2]
        return target_shape, (*target_shape[:2], count, 1), (*target_shape[:3], count)


@serializable
class AnswerEvidence(ConfiguredLayer):
    """How well each answer's text matches the attended regions, and the whole image.

    Each is `log Σ_r weights[r] exp(matches[r])`, so one clear region counts for more than it
    would in a mean. The two are added in the proportions of `gains`.

    Call arguments:
        matches: `(packs, images, regions, answers)`.
        weights: `(packs, questions, members, regions)`.
        gains: `(packs, questions, members, 2)`.
    """

    def call(
        self,
        matches: Tensor,
        region_mask: Tensor,
        image_index: Tensor,
        weights: Tensor,
        gains: Tensor,
    ) -> Tensor:
        odds = ops.exp(ops.clip(matches, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        real = ops.cast(take_rows(region_mask, image_index), odds.dtype)[:, :, None]
        even = real / ops.maximum(ops.sum(real, axis=-1, keepdims=True), 1)
        pooled = ops.matmul(ops.concatenate([weights, even], axis=2), take_rows(odds, image_index))
        evidence = ops.log(pooled + _TINY)
        return gains[..., :1] * evidence[:, :, :-1] + gains[..., 1:] * evidence[:, :, -1:]

    def compute_output_shape(self, matches_shape: Shape, weights_shape: Shape) -> Shape:
        return (*weights_shape[:-1], matches_shape[-1])
