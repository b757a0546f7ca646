"""Starting weights: from GloVe, from the features, or from another run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_vqa.features import FeatureSource
from keras_vqa.layers import Standardize
from keras_vqa.text import Vocabulary, tokenize

_SAMPLED_VALUES = 2**24
_WORD_LAYERS = ("words", "learned_words", "word_texts")
_ANSWER_LAYERS = ("answers", "text_answers", "answer_codes", "answer_texts", "answer_likeness")


def set_word_vectors(
    model: keras.Model, vocabulary: Vocabulary, vectors: Mapping[str, np.ndarray]
) -> None:
    """Start the word embeddings, and a two-branch classifier's text weights, from `vectors`."""
    embeddings = model.get_layer("words").embeddings
    table = embeddings.numpy().copy()
    for row, word in enumerate(vocabulary.words):
        if word in vectors:
            table[row] = np.resize(vectors[word], table.shape[1])  # Repeats it for each path.
    embeddings.assign(table)
    for layer in model.layers:
        if layer.name == "text_answers":
            kernel = layer.kernel.numpy().copy()
            for column, answer in enumerate(vocabulary.answers):
                if found := [vectors[word] for word in tokenize(answer) if word in vectors]:
                    kernel[:, column] = np.mean(found, axis=0)
            layer.kernel.assign(kernel)


def set_feature_statistics(
    model: keras.Model, features: FeatureSource, image_ids: Sequence[str]
) -> None:
    """Fit `model.scaling=standard` to a sample of the training images."""
    for layer in model.layers:
        if isinstance(layer, Standardize):
            layer.adapt(sample_features(features, image_ids, "pooled" in model.input))


def sample_features(
    features: FeatureSource, image_ids: Sequence[str], pooled: bool = False
) -> np.ndarray:
    """`(rows, width)` regions or pooled vectors, from evenly spaced images."""
    count = max(1, _SAMPLED_VALUES // features[image_ids[0]].regions.size)
    sample = (features[name] for name in image_ids[:: 1 + len(image_ids) // count])
    return np.vstack([x.pooled if pooled else x.regions for x in sample], dtype="float32")


def transfer_weights(
    model: keras.Model, vocabulary: Vocabulary, source: keras.Model, source_vocabulary: Vocabulary
) -> dict[str, int]:
    """Copy the weights of a model with the same layers, matching words and answers by name.

    Returns how many `words` and `answers` matched. Raises `ValueError` if the layers differ.
    """
    words = _matches(vocabulary.words, source_vocabulary.word_ids.get)
    answers = _matches(vocabulary.answers, source_vocabulary.answer_id)
    ours, theirs = list(_named_weights(model)), list(_named_weights(source))
    if len(ours) != len(theirs):
        raise ValueError(f"it has {len(theirs)} weight arrays where this model has {len(ours)}")
    for (name, weight), (_, other) in zip(ours, theirs, strict=True):
        new, old = np.array(weight.numpy()), other.numpy()
        if name in _WORD_LAYERS and new.shape[1:] == old.shape[1:]:
            new[words[0]] = old[words[1]]
        elif name in _ANSWER_LAYERS and new.ndim and new.shape[:-1] == old.shape[:-1]:
            new[..., answers[0]] = old[..., answers[1]]
        elif new.shape == old.shape:
            new = old
        else:
            raise ValueError(f"{weight.path} is {old.shape} there and {new.shape} here")
        weight.assign(new)
    for layer in model.layers:
        if layer.name == "answers" and hasattr(layer, "gain"):
            # Other columns change the kernel's norm, which must not rescale the kept ones.
            norms = [np.linalg.norm(m.get_layer("answers").kernel.numpy()) for m in (model, source)]
            layer.gain.assign(layer.gain.numpy() * norms[0] / norms[1])
    return {"words": len(words[0]) - 2, "answers": len(answers[0])}


def _matches(names: list[str], find: Any) -> np.ndarray:
    """`(2, matches)`: places in `names`, and where `find` says that they were."""
    pairs = [(place, was) for place, name in enumerate(names) if (was := find(name)) is not None]
    return np.array(pairs, int).reshape(-1, 2).T


def _named_weights(model: keras.Model) -> Iterator[tuple[str, Any]]:
    """Weights in an order that does not depend on where the dropout layers are."""
    with_weights = (layer for layer in model.layers if layer.weights)
    for layer in sorted(with_weights, key=lambda layer: _creation_order(layer.name)):
        for weight in layer.weights:
            yield layer.name, weight


def _creation_order(name: str) -> tuple[str, int]:
    kind, _, number = name.rpartition("_")
    return (kind, int(number)) if number.isdigit() else (name, 0)
