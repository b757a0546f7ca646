"""An embedding that trains wholly on a GPU."""

import keras
from keras import ops

from keras_vqa.layers.common import Tensor, serializable


@serializable
class Embedding(keras.layers.Embedding):
    """Keras's `Embedding`, with the same arguments, but a gradient that is never sparse.

    Under float16, TensorFlow would check a sparse gradient for overflow on the host. The name
    is Keras's too, since a file keeps weights under it: either layer loads the other's.

    >>> Embedding(1000, 16)(keras.Input((14,), dtype="int32")).shape
    (None, 14, 16)
    """

    def call(self, inputs: Tensor) -> Tensor:
        table = ops.reshape(self.embeddings, self.embeddings.shape)  # Its gradient is dense.
        return ops.cast(ops.take(table, ops.cast(inputs, "int32"), axis=0), self.compute_dtype)
