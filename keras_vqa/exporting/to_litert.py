"""A graph in LiteRT."""

import re
import tempfile
from typing import Any

import tensorflow as tf

from keras_vqa.errors import InputError, listing
from keras_vqa.exporting.graphs import Graph


def convert(graph: Graph) -> bytes:
    """A model of built-in operations, with a signature for each of the graph's fixed sizes."""
    module = tf.Module()
    module.weights = [weight.value for weight in graph.weights]
    function = tf.function(lambda **inputs: graph.function(inputs), autograph=False)
    signatures = {
        f"size_{number}": function.get_concrete_function(**graph.specs(sizes))
        for number, sizes in enumerate(graph.fixed_sizes)
    }
    with tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(module, scratch, signatures)
        try:
            return tf.lite.TFLiteConverter.from_saved_model(scratch).convert()
        except Exception as error:  # The converter's class of errors is not public.
            if not (unknown := _refused_operations(error)):
                raise
            raise InputError(
                f"LiteRT lacks these operations of the model: {listing(unknown)}. Write them "
                'another way, or export with `format="onnx"` or `format="saved-model"`.'
            ) from None


def _refused_operations(error: Any) -> list[str]:
    return sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
