"""Several small models side by side, along the axis before the features."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_option,
    check_positive,
    constructor_config,
    serializable,
)


@serializable
class MemberDense(keras.layers.EinsumDense):
    """A dense layer for each member: `(..., members, width)` to `(..., members, units)`.

    Args:
        units: Output width.
        initial_scale: Multiplies the starting weights. A small one starts the layer almost silent.
        initial_bias: Where the bias starts.

    >>> MemberDense(8)(keras.Input((4, 16))).shape
    (None, 4, 8)
    """

    def __init__(
        self, units: int, initial_scale: float = 1.0, initial_bias: float = 0.0, **kwargs: Any
    ) -> None:
        check_positive(units=units)
        super().__init__(
            "...mw,mwu->...mu",
            output_shape=(None, units),
            bias_axes="mu",
            kernel_initializer="zeros",  # Until the width is known.
            bias_initializer=keras.initializers.Constant(initial_bias),
            **kwargs,
        )
        self.units, self.initial_scale, self.initial_bias = units, initial_scale, initial_bias

    def build(self, input_shape: Shape) -> None:
        members, width = input_shape[-2:]
        limit = self.initial_scale * width**-0.5
        self.partial_output_shape = (members, self.units)
        self.kernel_initializer = keras.initializers.RandomUniform(-limit, limit)
        super().build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        # Left to "...", TensorFlow's gradient is an outer product for each row: half of a step.
        rows = ops.reshape(inputs, (-1, *inputs.shape[-2:]))
        outputs = ops.einsum("rmw,mwu->rmu", rows, self.kernel) + self.bias
        return ops.reshape(outputs, (*ops.shape(inputs)[:-1], self.units))

    def get_config(self) -> dict[str, Any]:
        return constructor_config(self)


@serializable
class AverageMembers(ConfiguredLayer):
    """The mean of `(..., members, answers)` logits, while each member learns on its own.

    The members' mean loss exceeds the loss of their mean by a gap that does not depend on the
    target. In training this layer adds that gap, so any script trains an ensemble correctly.

    Args:
        loss: `"softmax"` for a `SoftmaxLoss`, or `"sigmoid"` for a `SoftScoreLoss`.
        gap_weight: Above 1, the members are also pulled together, since the gap is the mean of
            their Kullback-Leibler divergences from the ensemble.

    Call arguments:
        image_index: `(...)`; -1 where a slot holds no question.

    >>> logits, image_index = keras.Input((4, 10)), keras.Input((), dtype="int32")
    >>> AverageMembers("softmax")(logits, image_index).shape
    (None, 10)
    """

    def __init__(self, loss: str, gap_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_option("loss", loss, ("softmax", "sigmoid"))
        self.loss, self.gap_weight = loss, gap_weight

    def call(self, logits: Tensor, image_index: Tensor, training: bool = False) -> Tensor:
        mean = self._mean(logits)
        if training:
            gap = self._mean(self._normalizer(logits)[..., None])[..., 0] - self._normalizer(mean)
            real = ops.cast(image_index >= 0, gap.dtype)
            self.add_loss(self.gap_weight * ops.sum(gap * real) / ops.maximum(ops.sum(real), 1))
        return mean

    def _mean(self, values: Tensor) -> Tensor:
        return ops.mean(values, axis=-2)

    def _normalizer(self, logits: Tensor) -> Tensor:
        if self.loss == "softmax":
            return ops.logsumexp(logits, axis=-1)
        return ops.sum(ops.softplus(logits), axis=-1)

    def compute_output_shape(self, logits_shape: Shape) -> Shape:
        return (*logits_shape[:-2], logits_shape[-1])


@serializable
class MixMembers(AverageMembers):
    """`AverageMembers` with a share for each member. Assign to `shares` to change them later.

    Args:
        initial_shares: They should add up to 1.

    >>> logits = ops.array([[[4.0], [8.0]]])
    >>> float(MixMembers("softmax", [0.75, 0.25])(logits, ops.array([0]))[0, 0])
    5.0
    """

    def __init__(self, loss: str, initial_shares: Sequence[float], **kwargs: Any) -> None:
        super().__init__(loss, **kwargs)
        self.initial_shares = tuple(initial_shares)

    def build(self, logits_shape: Shape) -> None:
        self.shares = self.add_weight(
            shape=logits_shape[-2:-1], initializer="zeros", trainable=False, name="shares"
        )
        self.shares.assign(list(self.initial_shares))

    def _mean(self, values: Tensor) -> Tensor:
        return ops.sum(values * self.shares[:, None], axis=-2)
