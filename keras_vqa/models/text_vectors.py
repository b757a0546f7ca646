"""Filling an aligned model's fixed layers from the image encoder's text tower."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_vqa.backbones.texts import text_vectors
from keras_vqa.console import note
from keras_vqa.features import FeatureSource
from keras_vqa.models.weights import sample_features
from keras_vqa.text import Vocabulary

_COMMON_WORDS = 2000  # Each takes the tower about as long as a quarter of a photo.
_PROMPT = "a photo of a {}"
_MATCH_SPREAD = 0.7
_WORD_SPREAD = 0.3
_CODE_SCALE = 2.0


def set_text_vectors(
    model: keras.Model, vocabulary: Vocabulary, features: FeatureSource, image_ids: Sequence[str]
) -> None:
    """Give a `model.family=aligned` model its words' and answers' vectors.

    Call it after `set_feature_statistics`.
    """
    if not any(layer.name == "answer_texts" for layer in model.layers):
        return
    names = [*vocabulary.answers, *vocabulary.words[2 : 2 + _COMMON_WORDS]]
    vectors = text_vectors(features.encoder, [_PROMPT.format(name) for name in names])
    if vectors is None:
        note(
            f"{features.encoder} has no text tower, so answers cannot be matched with regions. "
            "This model does best on photos, or on a store from `extract --preset accurate`."
        )
        return
    count = len(vocabulary.answers)
    vectors = _unit(_unit(vectors) - _unit(vectors).mean(axis=0))
    answers, words = vectors[:count], np.zeros((len(vocabulary.words), vectors.shape[1]), "float32")
    words[2 : 2 + len(vectors) - count] = vectors[count:]

    # The model sees standard scores, so the texts take on each feature's spread.
    sample = sample_features(features, image_ids)
    undo = 1 / model.get_layer("standardize").scale.numpy()
    undo *= _MATCH_SPREAD / (((sample - sample.mean(axis=0)) @ answers.T).std() or 1)
    model.get_layer("word_texts").embeddings.assign(words * undo)
    model.get_layer("answer_texts").kernel.assign((answers * undo).T)
    model.get_layer("answer_likeness").kernel.assign((answers / undo).T)

    codes = model.get_layer("answer_codes").kernel
    codes.assign(_CODE_SCALE * _principal(answers, codes.shape[0]).T)
    learned = model.get_layer("words").embeddings
    members = model.get_layer("answers").kernel.shape[0]
    start = _principal(vectors[count:], learned.shape[1] // members)
    table = np.array(learned.numpy())
    start *= _WORD_SPREAD / (start.std() or 1)
    table[2 : 2 + len(start)] = np.tile(start, members)
    learned.assign(table)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _principal(vectors: np.ndarray, width: int) -> np.ndarray:
    """The vectors along their `width` main axes, padded with zeros if they have fewer."""
    axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :width]
    return np.pad(vectors @ axes, ((0, 0), (0, width - axes.shape[1])))
