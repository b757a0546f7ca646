"""The last layer of a model that scores a vocabulary of answers."""

import math

import keras
import numpy as np
from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.masks import Masks
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

_RAREST_SHARE = 1e-5


def initial_logit(settings: Settings, vocabulary: Vocabulary) -> float:
    """Sigmoids that all start at one half saturate every hidden unit on their way down."""
    return -math.log(len(vocabulary.answers)) if settings.loss == "sigmoid" else 0.0


def start_from_frequencies(model: keras.Model, settings: Settings, shares: np.ndarray) -> None:
    """Set the biases so that each answer starts at its mean training target.

    The hidden units would otherwise saturate to learn those, and be slow to learn anything else.
    """
    shares = shares.clip(_RAREST_SHARE, 1 - _RAREST_SHARE)
    logits = np.log(shares / (1 - shares) if settings.loss == "sigmoid" else shares / shares.mean())
    model.get_layer("answers").bias.assign(logits)


def classify(
    hidden: Tensor,
    settings: Settings,
    vocabulary: Vocabulary,
    masks: Masks,
    *,
    vision: Tensor,
    question: Tensor,
    kind: type = layers.Projection,
) -> Tensor:
    """Logits from `hidden`; with `model.shortcuts`, also from the image and question alone."""
    hidden = masks(hidden)
    if settings.model.shortcuts:
        alone = masks(vision, "regions"), masks(question, "question")
        hidden = ops.concatenate([hidden, *alone], axis=-1)
    prior = initial_logit(settings, vocabulary)
    return kind(len(vocabulary.answers), initial_bias=prior, name="answers")(hidden)
