"""An ensemble that reads answers off the regions, by comparing them with the answers' text.

Each path of the question encoder leads to a member of its own. `text_vectors.py` fills the fixed
layers. While they hold zeros, a member is a plain attention model.
"""

import keras
from keras import ops

from keras_vqa import layers
from keras_vqa.layers.alignment import RELATIONS
from keras_vqa.layers.common import Tensor
from keras_vqa.layers.dense import gate
from keras_vqa.models.parts import Parts, tap

CODE_WIDTH = 128
_QUIET = 0.05
_ANCHOR_SHARPNESS = 2.0
_MENTION_POWER = 8  # Leaves little but the likeness of a word to itself or its plural.


def aligned(parts: Parts) -> Tensor:
    sizes, masks, inputs = parts.sizes, parts.masks, parts.inputs
    count, width = len(parts.vocabulary.answers), parts.regions.shape[-1]
    asked = _by_member(parts, masks(parts.question, "question"))
    texts = keras.layers.Embedding(
        len(parts.vocabulary.words), width, "zeros", trainable=False, name="word_texts"
    )(inputs["tokens"])

    seen, _, weights = _attend(parts, asked, texts)
    seen = masks(tap("vision", seen), "regions")
    fused = _gated_tanh(sizes.fusion_units, seen) * _gated_tanh(sizes.fusion_units, asked)
    known = ops.concatenate([masks(tap("fusion", fused)), asked], axis=-1)

    # Answers that mean much the same have like codes, so they learn from each other.
    code = layers.MemberDense(CODE_WIDTH, _QUIET)(known)
    if sizes.shortcuts:
        known = ops.concatenate([known, seen], axis=-1)
    logits = layers.MemberDense(count, _QUIET, parts.initial_logit, name="answers")(known)
    logits = logits + layers.FixedProjection(count, name="answer_codes")(code)

    match = layers.FixedProjection(count, name="answer_texts")
    gains = layers.MemberDense(2, _QUIET, 0.4)(asked)
    logits = logits + layers.AnswerEvidence(dtype="float32")(
        match(parts.regions), inputs["region_mask"], parts.image_index, weights, gains
    )
    # "Left of the table" is seldom the table, and "CT or MRI" is one of the two.
    likeness = layers.FixedProjection(count, name="answer_likeness")(texts)
    mentions = parts.pool_words("total", ops.relu(likeness) ** _MENTION_POWER)
    logits = logits + layers.MemberDense(1, _QUIET)(asked) * ops.expand_dims(mentions, 2)
    return layers.AverageMembers(parts.settings.loss, dtype="float32")(logits, parts.image_index)


def _attend(parts: Parts, asked: Tensor, texts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each member picks a word for the anchor, and one that describes the target."""
    inputs, width = parts.inputs, texts.shape[-1]
    states = _by_member(parts, parts.word_states[0])
    anchor, described = (
        layers.PickWords()(
            texts,
            ops.squeeze(layers.MemberDense(1, _QUIET)(states), axis=-1),
            inputs["question_index"],
            parts.image_index,
        )
        for _ in range(2)
    )
    target = layers.MemberDense(width)(asked) * width**-0.5
    target = target + layers.MemberDense(1, _QUIET)(asked) * described
    return layers.RelativeAttention(name="attention")(
        *(parts.regions, inputs["boxes"], inputs["region_mask"], parts.image_index),
        *(target, _ANCHOR_SHARPNESS * anchor, layers.MemberDense(RELATIONS)(asked)),
    )


def _by_member(parts: Parts, joined: Tensor) -> Tensor:
    return ops.stack(ops.split(joined, parts.settings.encoder.paths, axis=-1), axis=-2)


def _gated_tanh(units: int, inputs: Tensor) -> Tensor:
    return gate(layers.MemberDense(units)(inputs), layers.MemberDense(units)(inputs))
