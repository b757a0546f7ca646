"""Losses and a metric over `(..., answers)` targets and logits."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import Tensor, serializable


@serializable
class SoftScoreLoss(keras.losses.Loss):
    """Sigmoid cross-entropy against soft scores, summed over answers (Teney et al., 2017).

    >>> scores, logits = ops.array([[1.0, 0.3]]), ops.zeros((1, 2))
    >>> round(float(SoftScoreLoss()(scores, logits)), 3)  # Twice log 2.
    1.386
    """

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.sum(ops.softplus(y_pred) - y_true * y_pred, axis=-1)


@serializable
class SoftmaxLoss(keras.losses.Loss):
    """Softmax cross-entropy that gives an all-zero target no loss and no gradient.

    >>> targets, logits = ops.array([[1.0, 0.0], [0.0, 0.0]]), ops.zeros((2, 2))
    >>> round(float(SoftmaxLoss()(targets, logits)), 3)  # The mean of log 2 and 0.
    0.347
    """

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return -ops.sum(y_true * ops.log_softmax(y_pred, axis=-1), axis=-1)


@serializable
class AnswerAccuracy(keras.metrics.CategoricalAccuracy):
    """The mean target score of the top answer. Pass it in `weighted_metrics` to skip padding.

    >>> float(AnswerAccuracy()(ops.array([[1.0, 0.5]]), ops.array([[-2.0, 3.0]])))
    0.5
    """

    def __init__(self, name: str = "accuracy", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        # The base class tells callbacks that higher is better, but would give no part scores.
        top = ops.argmax(y_pred, axis=-1)[..., None]
        scores = ops.take_along_axis(y_true, top, axis=-1)[..., 0]
        keras.metrics.Mean.update_state(self, scores, sample_weight)
