"""Dense layers: plain, weight-normalised, gated, and over a concatenation."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_positive,
    project,
    serializable,
)
from keras_vqa.layers.dropout import CoherentDropout, site_seed


@serializable
class Projection(ConfiguredLayer):
    """A dense layer over the last axis that runs as one matrix product at any rank.

    Args:
        units: Output width.
        activation: The name of a Keras activation, if any.
        use_bias: Whether a bias is added.
        initial_bias: Where the bias starts.

    >>> Projection(8, "tanh")(keras.Input((36, 16))).shape
    (None, 36, 8)
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        initial_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(units=units)
        self.initial_bias = initial_bias
        self.units, self.activation, self.use_bias = units, activation, use_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(shape=(input_shape[-1], self.units), name="kernel")
        if self.use_bias:
            start = keras.initializers.Constant(self.initial_bias)
            self.bias = self.add_weight(shape=(self.units,), initializer=start, name="bias")

    def scaled(self, products: Tensor) -> Tensor:
        """Products with `kernel`, as products with the layer's true matrix."""
        return products

    def call(self, inputs: Tensor) -> Tensor:
        outputs = self.scaled(project(inputs, self.kernel))
        if self.use_bias:
            outputs = outputs + self.bias
        return keras.activations.get(self.activation)(outputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


@serializable
class WeightNormDense(Projection):
    """A dense layer whose matrix is `gain * kernel / |kernel|`, with one gain for all of it.

    Salimans and Kingma (2016), with the Frobenius norm, as bottom-up attention models use it.
    Its arguments are `Projection`'s.

    >>> WeightNormDense(8, "relu")(keras.Input((16,))).shape
    (None, 8)
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        fan_in = input_shape[-1]
        expected_norm = (2 * fan_in * self.units / (fan_in + self.units)) ** 0.5  # Glorot's.
        start = keras.initializers.Constant(expected_norm)
        self.gain = self.add_weight(shape=(), initializer=start, name="gain", autocast=False)

    def scaled(self, products: Tensor) -> Tensor:
        norm = ops.sqrt(ops.sum(ops.square(ops.cast(self.kernel, "float32"))))
        return products * ops.cast(self.gain / norm, self.compute_dtype)


@serializable
class GatedProjection(ConfiguredLayer):
    """The two linear halves of a `GatedTanh`, side by side and before their activations."""

    def __init__(
        self,
        units: int,
        branch_dropout: float = 0.0,
        seed: int | None = None,
        use_bias: bool = True,
        initial_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.branch_dropout = units, branch_dropout
        self.seed, self.use_bias, self.initial_bias = seed, use_bias, initial_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.halves = [
            self.child(
                Projection, name, input_shape, self.units, use_bias=self.use_bias, initial_bias=bias
            )
            for name, bias in (("value", self.initial_bias), ("gate", 0.0))
        ]
        self.dropouts = [
            self.child(
                CoherentDropout,
                f"dropout_{site}",
                input_shape,
                rate=self.branch_dropout,
                seed=site_seed(self.seed, site),
            )
            for site in range(2)
        ]

    def call(self, inputs: Tensor, training: bool = False) -> Any:
        return [
            half(dropout(inputs, training=training))
            for half, dropout in zip(self.halves, self.dropouts, strict=True)
        ]

    def compute_output_shape(self, input_shape: Shape) -> Any:
        return [(*input_shape[:-1], self.units)] * 2


@serializable
class GatedTanh(GatedProjection):
    """`tanh(Wx + b) * sigmoid(W'x + b')` (Teney et al., 2017), over the last axis.

    For the coherent gated tanh of Fang et al. (2019), put one dropout layer before it.

    Args:
        units: Output width.
        branch_dropout: Rate of a separate mask before each half: the paper's baseline.
        seed: Seeds those masks.
        use_bias: Whether `b` and `b'` exist.
        initial_bias: Where `b` starts.

    >>> GatedTanh(8)(CoherentDropout(0.5)(keras.Input((16,)))).shape
    (None, 8)
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return gate(*super().call(inputs, training=training))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


def gate(value: Tensor, opening: Tensor) -> Tensor:
    """A gated tanh, from its two linear halves."""
    return ops.tanh(value) * ops.sigmoid(opening)


@serializable
class CandidateDense(ConfiguredLayer):
    """A dense layer on `[context; candidate]` that projects the context only once.

    Its input is `[candidates, *contexts]`, shaped `(..., choices, width)` and `(..., width)`.
    It returns `(..., choices, units)`.

    >>> CandidateDense(8, "relu")([keras.Input((4, 16)), keras.Input((32,))]).shape
    (None, 4, 8)
    """

    def __init__(self, units: int, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.activation = units, activation

    def build(self, input_shape: Sequence[Shape]) -> None:
        # Glorot's range for the whole concatenation.
        limit = (6 / (sum(shape[-1] for shape in input_shape) + self.units)) ** 0.5
        self.kernels = [
            self.add_weight(
                shape=(shape[-1], self.units),
                initializer=keras.initializers.RandomUniform(-limit, limit),
                name=f"kernel_{part}",
            )
            for part, shape in enumerate(input_shape)
        ]
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        candidates, *contexts = map(project, inputs, self.kernels)
        shared = sum(
            (context[..., None, :] for context in contexts), ops.convert_to_tensor(self.bias)
        )
        return keras.activations.get(self.activation)(candidates + shared)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[0][:-1], self.units)
