"""Fixed scaling of features."""

from keras import ops

from keras_vqa.layers.common import ConfiguredLayer, Shape, Tensor, serializable


@serializable
class Standardize(ConfiguredLayer):
    """Gives each feature zero mean and unit variance, by statistics that `adapt` sets.

    Unlike Keras's `Normalization`, it follows its weights when they are assigned.

    >>> layer = Standardize()
    >>> layer.build((None, 1))
    >>> layer.adapt(ops.array([[1.0], [5.0]]))
    >>> round(float(layer(ops.array([[7.0]]))[0, 0]), 1)
    2.0
    """

    def build(self, input_shape: Shape) -> None:
        self.mean, self.scale = (
            self.add_weight(shape=input_shape[-1:], initializer=start, trainable=False, name=name)
            for name, start in (("mean", "zeros"), ("scale", "ones"))
        )

    def adapt(self, rows: Tensor) -> None:
        """Take the statistics of `(rows, width)` features."""
        mean, variance = ops.moments(ops.cast(rows, "float32"), axes=[0])
        self.mean.assign(mean)
        # The floor keeps a feature that barely varied in training from exploding later.
        self.scale.assign(
            ops.where(ops.any(variance > 0), ops.rsqrt(variance + 0.01 * ops.mean(variance)), 1)
        )

    def call(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale
