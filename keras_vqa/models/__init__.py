"""Functional Keras models, assembled from `keras_vqa.layers`."""

from keras_vqa.models.building import build_model, logits_only, with_plain_inputs
from keras_vqa.models.weights import set_feature_statistics, set_word_vectors, transfer_weights

__all__ = [
    "build_model",
    "logits_only",
    "set_feature_statistics",
    "set_word_vectors",
    "transfer_weights",
    "with_plain_inputs",
]
