"""Siamese dropout."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import Tensor, serializable

OUTPUT = "output"


@serializable
class SiameseModel(keras.Model):
    """Trains any model on two passes with different dropout masks, and pulls them together.

    Fang et al. (2019), Eq. 6 to 9. Each distance is the mean squared difference between the tanh
    of the two passes' values, and is logged as `siamese_<name>`. Outside `fit`, this is one
    plain call of `model`.

    Args:
        model: Any Keras model whose rows along axis 0 do not refer to each other.
        siamese_weight: The weight gamma on the model's output, or a dict from layer names to
            weights, for a functional or sequential model. Unless a layer has that name,
            `"output"` means the model's output.
        center_output: Measures each output from the mean of its two passes, before the tanh.
            Logits can lie far from 0, where tanh is flat and the term would have no gradient.

    >>> inputs = keras.Input((4,))
    >>> hidden = keras.layers.Dense(8, name="hidden")(keras.layers.Dropout(0.5)(inputs))
    >>> classifier = keras.Model(inputs, keras.layers.Dense(3)(hidden))
    >>> model = SiameseModel(classifier, {"output": 2.0, "hidden": 1.0}, center_output=True)
    >>> [metric.name for metric in model.distances]
    ['siamese_output', 'siamese_hidden']
    """

    def __init__(
        self,
        model: keras.Model,
        siamese_weight: float | Mapping[str, float] = 1.0,
        center_output: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**({"dtype": model.dtype_policy} | kwargs))
        is_dict = isinstance(siamese_weight, Mapping)
        weights = (
            dict(siamese_weight)
            if isinstance(siamese_weight, Mapping)
            else {OUTPUT: siamese_weight}
        )
        if not weights or min(weights.values()) < 0:
            raise ValueError(f"`siamese_weight` must not be negative or empty. Received: {weights}")
        self.model, self.center_output = model, center_output
        self.autocast = False  # The wrapped model casts its own inputs.
        names = {layer.name for layer in model.layers} if is_dict else set()
        if unknown := weights.keys() - names - {OUTPUT}:
            raise ValueError(
                f"`siamese_weight` names layers that the model lacks: {sorted(unknown)}. "
                f"It has: {sorted(names)}"
            )
        # Kept out of Keras's tracking: `tapped` only shares the model's layers.
        self._taps = SimpleNamespace(
            given=weights if is_dict else siamese_weight,
            weights=weights,
            layers=[name for name in weights if name in names],
            tapped=None,
            values={},
        )
        self.distances = [keras.metrics.Mean(name=f"siamese_{name}") for name in weights]
        self._distance = keras.losses.MeanSquaredError(dtype="float32")
        if model.built:
            self._tap()
            self.built = True

    def _tap(self) -> None:
        if not self._taps.layers or self._taps.tapped is not None:
            return
        model = self.model
        if not isinstance(model, keras.Sequential | keras.Function):
            raise ValueError("Only a functional or sequential model's layers can be tapped.")
        if isinstance(model, keras.Function):
            values = {name: model.get_layer(name).output for name in self._taps.layers}
            self._taps.tapped = keras.Model(model.input, (model.output, values))
            return
        x, values = model.inputs[0], {}
        for layer in model.layers:  # A sequential model's layers keep outputs of earlier builds.
            x = values[layer.name] = layer(x)
        chosen = {name: values[name] for name in self._taps.layers}
        self._taps.tapped = keras.Model(model.inputs[0], (x, chosen))

    def build(self, input_shape: Any) -> None:
        if isinstance(self.model, keras.Sequential) and not self.model.built:
            self.model.build(input_shape)
        self._tap()

    def call(self, inputs: Any, training: bool = False) -> Any:
        if training and self._taps.tapped is not None:
            outputs, self._taps.values = self._taps.tapped(inputs, training=True)
            return outputs
        return self.model(inputs, training=training)

    def train_step(self, *args: Any) -> Any:
        *state, batch = args  # JAX passes its state first; the other back ends pass none.
        # One doubled pass keeps `add_loss` terms, and gives each copy of a row its own masks.
        twins = keras.tree.map_structure(
            lambda t: ops.repeat(t, 2, axis=0), batch, none_is_leaf=False
        )
        return super().train_step(*state, twins)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        values, self._taps.values = {OUTPUT: y_pred} | self._taps.values, {}
        symbolic = any(map(keras.backend.is_keras_tensor, keras.tree.flatten(y_pred)))
        if not training or symbolic:
            return loss
        row_weights = keras.tree.flatten(sample_weight)[0]
        for (name, weight), log in zip(self._taps.weights.items(), self.distances, strict=True):
            tensors = keras.tree.flatten(values.get(name, []))
            for tensor in tensors:
                first, second, shares = _pair_up(
                    tensor, row_weights, center=self.center_output and name == OUTPUT
                )
                # As a `Loss` object, the term is divided among replicas as the main loss is.
                loss = loss + weight * self._distance(first, second, shares) / len(tensors)
                log.update_state(ops.mean(ops.square(first - second), axis=-1), shares)
        return loss

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As for any model. The distances exist only in training, so they are left out."""
        as_dict = kwargs.pop("return_dict", False)
        logs = super().evaluate(*args, **kwargs, return_dict=True)
        logs = {name: value for name, value in logs.items() if not name.startswith("siamese_")}
        if as_dict:
            return logs
        names: list[str] = []
        for metric in self.metrics:  # Those given to `compile` come as one, with a dict.
            names += result if isinstance(result := metric.result(), dict) else [metric.name]
        values = [logs[name] for name in names if name in logs]
        return values if len(values) > 1 else values[0]

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        return {
            "name": self.name,
            "model": model,
            "siamese_weight": self._taps.given,
            "center_output": self.center_output,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "SiameseModel":
        model = keras.saving.deserialize_keras_object(config["model"], custom_objects)
        return cls(**(config | {"model": model}))


def _pair_up(
    tensor: Tensor, row_weights: Tensor | None, center: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The two passes' bounded values as `(..., features)`, and the weight of each vector."""
    values = ops.cast(tensor, "float32")
    if len(values.shape) == 1:
        values = values[:, None]
    pairs = ops.reshape(values, (-1, 2, *ops.shape(values)[1:]))
    if center:
        # Each feature has its own: a model learns to spread its logits far from a shared one.
        pairs = pairs - ops.stop_gradient(ops.mean(pairs, axis=1, keepdims=True))
    first, second = ops.unstack(ops.tanh(pairs), 2, axis=1)
    if row_weights is None:
        return first, second, None
    shares = ops.cast(row_weights[0::2], "float32")
    # Weights for each step or question apply where the tap has that axis, else their mean does.
    while len(shares.shape) >= len(first.shape) or not _leads(shares.shape, first.shape):
        shares = ops.mean(shares, axis=-1)
    spare = (1,) * (len(first.shape) - 1 - len(shares.shape))
    shares = ops.reshape(shares, (*ops.shape(shares), *spare))
    return first, second, shares * ops.ones_like(first[..., 0])


def _leads(short: Any, long: Any) -> bool:
    return all(None in (a, b) or a == b for a, b in zip(short, long, strict=False))
