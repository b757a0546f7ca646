"""Functional Keras models, assembled from `keras_vqa.layers`."""

from keras_vqa.models.building import build_model, with_attention, with_plain_inputs
from keras_vqa.models.text_vectors import set_text_vectors
from keras_vqa.models.weights import set_feature_statistics, set_word_vectors, transfer_weights

__all__ = [
    "build_model",
    "set_feature_statistics",
    "set_text_vectors",
    "set_word_vectors",
    "transfer_weights",
    "with_attention",
    "with_plain_inputs",
]
