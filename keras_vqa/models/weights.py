"""Starting weights that suit any model: from the features, from GloVe, or from another run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import keras
import numpy as np

from keras_vqa.errors import InputError
from keras_vqa.features import FeatureSource, ImageFeatures
from keras_vqa.inputs import Signature
from keras_vqa.layers import Standardize, WeightNormDense
from keras_vqa.models.adapter import SCALING
from keras_vqa.text import Vocabulary

_SAMPLED_VALUES = 2**24


@dataclass(frozen=True)
class TrainingSample:
    """What weights can be started from. The images are sampled evenly, on first use.

    Attributes:
        mean_targets: Each answer's soft score, averaged over the training questions.
    """

    features: FeatureSource
    image_ids: Sequence[str]
    word_vectors: Mapping[str, np.ndarray] = field(default_factory=dict)
    mean_targets: np.ndarray | None = None

    @cached_property
    def _images(self) -> list[ImageFeatures]:
        count = max(1, _SAMPLED_VALUES // self.features.regions(self.image_ids[0]).size)
        names = self.image_ids[:: 1 + len(self.image_ids) // count]
        return [self.features.without_patches(name) for name in names]

    @cached_property
    def regions(self) -> np.ndarray:
        return np.vstack([image.regions for image in self._images], dtype="float32")

    def standardize(self, model: keras.Model) -> None:
        """Fit the model's `Standardize` layers to the regions, or to the pooled vectors."""
        for layer in model.layers:
            if isinstance(layer, Standardize) and layer.name != SCALING:
                pooled = np.vstack([image.pooled for image in self._images], dtype="float32")
                layer.adapt(self.regions if "regions" in Signature.of(model) else pooled)


def set_feature_statistics(
    model: keras.Model, features: FeatureSource, image_ids: Sequence[str]
) -> None:
    """Fit `model.scaling=standard` to a sample of the training images."""
    TrainingSample(features, image_ids).standardize(model)


def set_word_vectors(
    model: keras.Model, vocabulary: Vocabulary, vectors: Mapping[str, np.ndarray]
) -> None:
    """Start the embedding named `words` from `vectors`, repeated if it has several paths."""
    width = len(next(iter(vectors.values())))
    layer = next((layer for layer in model.layers if layer.name == "words"), None)
    if not isinstance(layer, keras.layers.Embedding) or layer.output_dim % width:
        raise InputError(f'`glove` needs an `Embedding` named "words" that is {width} wide.')
    table = np.array(layer.embeddings.numpy())
    for row, word in enumerate(vocabulary.words):
        if word in vectors:
            table[row] = np.resize(vectors[word], table.shape[1])
    layer.embeddings.assign(table)


def transfer_weights(
    model: keras.Model, vocabulary: Vocabulary, source: keras.Model, source_vocabulary: Vocabulary
) -> None:
    """Copy the weights of a model with the same layers, whose vocabularies begin this one's.

    New words and answers keep their starting weights. Raises `ValueError` if the layers differ.
    """
    growth = {
        (len(source_vocabulary.words), len(vocabulary.words)),
        (len(source_vocabulary.answers), len(vocabulary.answers)),
    }
    ours, theirs = list(_weighted_layers(model)), list(_weighted_layers(source))
    if [len(layer.weights) for layer in ours] != [len(layer.weights) for layer in theirs]:
        raise ValueError("it has other layers than this model")
    for layer, other in zip(ours, theirs, strict=True):
        for weight, old in zip(layer.weights, other.get_weights(), strict=True):
            new = np.array(weight.numpy())
            differing = {(a, b) for a, b in zip(old.shape, new.shape, strict=False) if a != b}
            if old.ndim != new.ndim or differing - growth:
                raise ValueError(f"{weight.path} is {old.shape} there and {new.shape} here")
            new[tuple(map(slice, old.shape))] = old
            weight.assign(new)
        if isinstance(layer, WeightNormDense):
            # New columns change the kernel's norm, which must not rescale the old ones.
            norm, old_norm = (np.linalg.norm(each.kernel.numpy()) for each in (layer, other))
            layer.gain.assign(layer.gain.numpy() * norm / old_norm)


def _weighted_layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """In an order that does not depend on where the dropout layers are."""

    def creation_order(layer: keras.layers.Layer) -> tuple[str, int]:
        kind, _, number = layer.name.rpartition("_")
        return (kind, int(number)) if number.isdigit() else (layer.name, 0)

    return iter(sorted((layer for layer in model.layers if layer.weights), key=creation_order))
