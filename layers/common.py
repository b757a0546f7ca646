"""What every layer here shares: registration, configs and flat matrix products."""

import inspect
from typing import Any

import keras
from keras import ops

Tensor = Any
Shape = tuple[Any, ...]

serializable = keras.saving.register_keras_serializable(package="keras_vqa")


def constructor_config(layer: keras.layers.Layer) -> dict[str, Any]:
    """The config of a layer that keeps its constructor's arguments under their own names."""
    parameters = inspect.signature(type(layer).__init__).parameters
    names = [name for name in parameters if name not in ("self", "kwargs")]
    return keras.layers.Layer.get_config(layer) | {name: getattr(layer, name) for name in names}


class ConfiguredLayer(keras.layers.Layer):
    """A layer whose config is its constructor's arguments."""

    def get_config(self) -> dict[str, Any]:
        return constructor_config(self)

    def child(self, kind: type, name: str, input_shape: Shape, *args: Any, **kwargs: Any) -> Any:
        """A built sublayer that follows this layer's precision."""
        layer = kind(*args, name=name, **({"dtype": self.dtype_policy} | kwargs))
        layer.build(input_shape)
        return layer


def check_positive(**arguments: int) -> None:
    for name, value in arguments.items():
        if value < 1:
            raise ValueError(f"`{name}` must be at least 1. Received: {name}={value}")


def check_option(name: str, value: str, options: tuple[str, ...]) -> None:
    if value not in options:
        raise ValueError(f"`{name}` must be one of {options}. Received: {name}={value!r}")


def project(inputs: Tensor, kernel: Tensor) -> Tensor:
    """`inputs @ kernel` as one matrix product; TensorFlow would run one per leading row."""
    flat = ops.matmul(ops.reshape(inputs, (-1, inputs.shape[-1])), kernel)
    return ops.reshape(flat, (*ops.shape(inputs)[:-1], kernel.shape[-1]))


def masked_softmax(scores: Tensor, mask: Tensor | None, axis: int) -> Tensor:
    """Softmax in float32 over the places where `mask` is true; all zero where it never is."""
    scores = ops.cast(scores, "float32")
    if scores.shape[axis] == 1:  # Keras would warn. The product keeps a gradient, of zero.
        return 0 * scores + (1 if mask is None else ops.cast(mask, "float32"))
    if mask is None:
        return ops.softmax(scores, axis=axis)
    return ops.where(mask, ops.softmax(ops.where(mask, scores, -1e30), axis=axis), 0.0)
