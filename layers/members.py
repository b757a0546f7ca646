"""Several small models side by side, along the axis before the features."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_option,
    check_positive,
    serializable,
)


@serializable
class MemberDense(ConfiguredLayer):
    """A dense layer for each member: `(..., members, width)` to `(..., members, units)`.

    Args:
        units: Output width.
        initial_scale: Multiplies the starting weights. A small one starts the layer almost silent.
        initial_bias: Where the bias starts.
    """

    def __init__(
        self, units: int, initial_scale: float = 1.0, initial_bias: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_positive(units=units)
        self.units, self.initial_scale, self.initial_bias = units, initial_scale, initial_bias

    def build(self, input_shape: Shape) -> None:
        members, width = input_shape[-2:]
        limit = self.initial_scale * width**-0.5
        start = keras.initializers.RandomUniform(-limit, limit)
        self.kernel = self.add_weight((members, width, self.units), start, name="kernel")
        start = keras.initializers.Constant(self.initial_bias)
        self.bias = self.add_weight((members, self.units), start, name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        rows = ops.swapaxes(ops.reshape(inputs, (-1, *self.kernel.shape[:2])), 0, 1)
        outputs = ops.swapaxes(ops.matmul(rows, self.kernel), 0, 1) + self.bias
        return ops.reshape(outputs, (*ops.shape(inputs)[:-1], self.units))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


@serializable
class AverageMembers(ConfiguredLayer):
    """The mean of `(..., members, answers)` logits, while each member learns on its own.

    The members' mean loss exceeds the loss of their mean by a gap that does not depend on the
    target. In training this layer adds that gap, so any script trains an ensemble correctly.

    Args:
        loss: `"softmax"` for a `SoftmaxLoss`, or `"sigmoid"` for a `SoftScoreLoss`.

    Call arguments:
        image_index: `(...)`; -1 where a slot holds no question.
    """

    def __init__(self, loss: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_option("loss", loss, ("softmax", "sigmoid"))
        self.loss = loss

    def call(self, logits: Tensor, image_index: Tensor, training: bool = False) -> Tensor:
        mean = ops.mean(logits, axis=-2)
        if training:
            gap = ops.mean(self._normalizer(logits), axis=-1) - self._normalizer(mean)
            real = ops.cast(image_index >= 0, gap.dtype)
            self.add_loss(ops.sum(gap * real) / ops.maximum(ops.sum(real), 1))
        return mean

    def _normalizer(self, logits: Tensor) -> Tensor:
        if self.loss == "softmax":
            return ops.logsumexp(logits, axis=-1)
        return ops.sum(ops.softplus(logits), axis=-1)

    def compute_output_shape(self, logits_shape: Shape) -> Shape:
        return (*logits_shape[:-2], logits_shape[-1])
