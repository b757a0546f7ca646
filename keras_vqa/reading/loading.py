"""A backbone's text side, running on Keras's back end."""

import weakref
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import keras

from keras_vqa.backbones.hub import backbone_folder, loading
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.readers import reader_kind
from keras_vqa.reading.reader import Graph, Pieces, Reader

# The weights take a gigabyte, so all who read share one copy, for as long as any of them lives.
_open: weakref.WeakValueDictionary[EncoderId, "KerasReader"] = weakref.WeakValueDictionary()


class KerasReader(Reader):
    """A `Reader` whose graphs are the Keras `models`."""

    def __init__(self, encoder: EncoderId) -> None:
        module, folder = reader_files(encoder)
        with loading(encoder):
            self.models: dict[str, keras.Model] = module.text_graphs(folder, encoder.resolution)
        graphs = {name: _compiled(model) for name, model in self.models.items()}
        room = _power_of_two if keras.backend.backend() == "jax" else int
        super().__init__(graphs, word_pieces(encoder), room)


def open_reader(encoder: EncoderId) -> KerasReader:
    """The reader of a backbone that is a whole VQA model."""
    reader = _open.get(encoder.reading_tower) or KerasReader(encoder)
    return _open.setdefault(encoder.reading_tower, reader)


@lru_cache(2)
def word_pieces(encoder: EncoderId) -> Pieces:
    """Its tokeniser, without its weights."""
    module, folder = reader_files(encoder)
    with loading(encoder):
        return module.word_pieces(folder)


@lru_cache(4)  # Finding a local folder reads all of it, to see that it has not changed.
def reader_files(encoder: EncoderId) -> tuple[ModuleType, Path]:
    """The module that knows its architecture, and the folder with its weights."""
    folder, kind = backbone_folder(encoder), reader_kind(encoder)
    assert kind is not None and folder is not None
    return kind.load(), folder


def _compiled(model: keras.Model) -> Graph:
    """Unlike `predict_on_batch`, this leaves a photo's keys and values on the device."""
    if keras.backend.backend() == "jax":
        import jax

        def pure(weights: Any, inputs: Any) -> Any:
            return model.stateless_call([], weights, inputs)[0]

        call = jax.jit(pure)
        return lambda inputs: call([x.value for x in model.non_trainable_variables], inputs)
    import tensorflow as tf

    # Without XLA, which is no faster on these and would compile again for each length.
    specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in model.input.items()}
    return tf.function(model, input_signature=[specs], autograph=False)


def _power_of_two(length: int) -> int:
    return max(16, 1 << (length - 1).bit_length())
