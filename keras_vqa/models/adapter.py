"""Correcting a pretrained VQA model's answers from its own states, beside a family's model.

It starts as that model: an answer's logit is that of the answer's first word piece. A gated layer
then learns what to add. The family learns from the user's own words and regions meanwhile, which
is what carries a run whose photos or language the pretrained model does not know.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_vqa import layers
from keras_vqa.features import EncoderId
from keras_vqa.layers.common import Tensor
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import Inputs
from keras_vqa.reading.loading import reader_files, word_pieces
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

SCALING, MIXING = "adapter_scaling", "adapter_mixing"  # Layers' names.
USUAL_SHARE = 0.65

_PACE = 1 / 3  # Scales each layer's input, so that it learns more slowly than the family does.
_CODE_SCALE = 2.0
_LONG_ANSWER_COST = 3.0  # So that "red" starts ahead of "red and white".


def with_adapter(
    family_logits: Tensor, inputs: Inputs, settings: Settings, vocabulary: Vocabulary
) -> Tensor:
    """The family's logits, mixed with the adapter's."""
    count, reading = len(vocabulary.answers), inputs["reading"]
    masks, width = Masks(settings, first_site=1000), reading.shape[-1]
    first_piece = keras.layers.Dense(count, trainable=False, dtype="float32", name="first_pieces")
    prior = ops.log_softmax(first_piece(reading[:, :, 0]))

    states = ops.concatenate([reading[:, :, at] for at in range(1, reading.shape[2])], axis=-1)
    states = _PACE * layers.Standardize(name=SCALING)(states)
    # Siamese dropout, here and not around the whole model, whose family would take twice as long.
    pull = settings.adapter.siamese if masks.rate("adapter") else 0
    passes = ops.stack([states] * (2 if pull else 1), axis=-2)
    hidden = _PACE * masks(masks.gated_tanh(settings.adapter.units, passes, "adapter"), "adapter")

    def silent(units: int, name: str) -> Tensor:
        return keras.layers.Dense(units, kernel_initializer="zeros", name=name)(hidden)

    # Answers of like meaning have like codes, so they learn from each other.
    alike = layers.FixedProjection(count, name="piece_codes")(silent(width, "adapter_code"))
    correction = ops.cast(silent(count, "adapter_answers") + alike, "float32")
    trust = 1 + 0.1 * ops.cast(silent(1, "adapter_trust"), "float32")
    share = USUAL_SHARE if settings.adapter.share is None else settings.adapter.share
    # At `share`, the gap would only give each pass its own loss within the mix.
    averaging = layers.AverageMembers(settings.loss, share * (1 + pull), dtype="float32")
    adapted = averaging(trust * ops.expand_dims(prior, -2) + correction, inputs["image_index"])
    both = ops.stack([adapted, ops.cast(family_logits, "float32")], axis=-2)
    mixing = layers.MixMembers(settings.loss, (share, 1 - share), dtype="float32", name=MIXING)
    return mixing(both, inputs["image_index"])


def initialize_adapter(
    model: keras.Model, vocabulary: Vocabulary, encoder: EncoderId, vectors: Sequence[np.ndarray]
) -> None:
    """Give it the pretrained model's output layer, and the statistics of some readings."""
    module, folder = reader_files(encoder)
    (embeddings, biases), pieces = module.output_layer(folder), word_pieces(encoder)
    texts = [answer.replace("_", " ") for answer in vocabulary.answers]
    ids = [pieces.of(text) or [pieces.end] for text in texts]
    first, is_long = [each[0] for each in ids], np.array([len(each) > 1 for each in ids])
    model.get_layer("first_pieces").set_weights(
        [embeddings[first].T, biases[first] - _LONG_ANSWER_COST * is_long]
    )
    codes = np.array([embeddings[each].mean(axis=0) for each in ids]) - embeddings.mean(axis=0)
    codes *= _CODE_SCALE / np.linalg.norm(codes, axis=1, keepdims=True)
    model.get_layer("piece_codes").kernel.assign(codes.T)
    model.get_layer(SCALING).adapt(np.array([vector[1:].ravel() for vector in vectors]))


def set_adapter_share(model: keras.Model, share: float) -> None:
    model.get_layer(MIXING).shares.assign([share, 1 - share])
