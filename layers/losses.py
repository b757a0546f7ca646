"""Losses and a metric over `(..., answers)` targets and logits."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import Tensor, serializable


@serializable
class SoftScoreLoss(keras.losses.Loss):
    """Sigmoid cross-entropy against soft scores, summed over answers (Teney et al., 2017)."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.sum(ops.softplus(y_pred) - y_true * y_pred, axis=-1)


@serializable
class SoftmaxLoss(keras.losses.Loss):
    """Softmax cross-entropy that gives an all-zero target no loss and no gradient."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return -ops.sum(y_true * ops.log_softmax(y_pred, axis=-1), axis=-1)


@serializable
class AnswerAccuracy(keras.metrics.Mean):
    """The mean target score of the top answer. Pass it in `weighted_metrics` to skip padding."""

    def __init__(self, name: str = "accuracy", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        top = ops.argmax(y_pred, axis=-1)[..., None]
        super().update_state(ops.take_along_axis(y_true, top, axis=-1)[..., 0], sample_weight)
