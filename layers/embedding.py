"""An embedding that trains wholly on a GPU."""

import keras
from keras import ops

from keras_vqa.layers.common import Tensor, serializable


@serializable
class DenseGradientEmbedding(keras.layers.Embedding):
    """Keras's `Embedding`, with the same arguments, but a gradient that is never sparse.

    Under float16, TensorFlow would check a sparse gradient for overflow on the host.

    >>> DenseGradientEmbedding(1000, 16)(keras.Input((14,), dtype="int32")).shape
    (None, 14, 16)
    """

    def call(self, inputs: Tensor) -> Tensor:
        table = ops.reshape(self.embeddings, self.embeddings.shape)  # Its gradient is dense.
        return ops.cast(ops.take(table, ops.cast(inputs, "int32"), axis=0), self.compute_dtype)
