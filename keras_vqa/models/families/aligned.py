"""An ensemble that reads answers off the regions, by comparing them with the answers' text.

Each path of the question encoder leads to a member of its own. `initialize` fills the fixed layers
from the backbone's text tower. While they hold zeros, a member is a plain attention model.
"""

import keras
import numpy as np
from keras import ops

from keras_vqa import layers
from keras_vqa.backbones.texts import text_vectors
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.layers.alignment import RELATIONS
from keras_vqa.layers.common import Tensor
from keras_vqa.layers.dense import gate
from keras_vqa.models.classifier import initial_logit
from keras_vqa.models.images import scaled_regions
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import (
    WORD_INPUTS,
    Inputs,
    encode_question,
    word_embedding,
)
from keras_vqa.models.taps import tap
from keras_vqa.models.weights import TrainingSample
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

_CODE_WIDTH = 128
_QUIET = 0.05  # Scales the starting weights of a layer that should begin almost silent.
_ANCHOR_SHARPNESS = 2.0
_MENTION_POWER = 8  # Leaves little but the likeness of a word to itself or its plural.

_COMMON_WORDS = 2000  # Each takes the tower about as long as a quarter of a photo.
_PROMPT = "a photo of a {}"
_MATCH_SPREAD = 0.7
_WORD_SPREAD = 0.3
_CODE_SCALE = 2.0


def input_names(settings: Settings) -> tuple[str, ...]:
    return (*WORD_INPUTS, "regions", "region_mask", "boxes")


def build(inputs: Inputs, settings: Settings, vocabulary: Vocabulary) -> dict[str, Tensor]:
    encoder, sizes, masks = settings.encoder, settings.model, Masks(settings)
    if sizes.scaling != "standard" or not settings.words.per_path:
        raise InputError(
            "`model.family=aligned` needs model.scaling=standard and words.per_path=true."
        )
    if not encoder.depth or encoder.structure == "joined":
        raise InputError("`model.family=aligned` needs one of Fig. 4's encoders.")

    def by_member(joined: Tensor) -> Tensor:
        return ops.stack(ops.split(joined, encoder.paths, axis=-1), axis=-2)

    regions, image_index = scaled_regions(inputs, settings), inputs["image_index"]
    words = word_embedding(settings, vocabulary)(inputs["tokens"])
    question, states = encode_question(words, inputs, settings, masks)
    asked = by_member(masks(question, "question"))
    texts = keras.layers.Embedding(
        len(vocabulary.words), regions.shape[-1], "zeros", trainable=False, name="word_texts"
    )(inputs["tokens"])

    seen, attention, weights = _attend(regions, inputs, asked, by_member(states), texts)
    seen = masks(tap("vision", seen), "regions")
    fused = _gated_tanh(sizes.fusion_units, seen) * _gated_tanh(sizes.fusion_units, asked)
    known = ops.concatenate([masks(tap("fusion", fused)), asked], axis=-1)

    # Answers that mean much the same have like codes, so they learn from each other.
    code = layers.MemberDense(_CODE_WIDTH, _QUIET)(known)
    if sizes.shortcuts:
        known = ops.concatenate([known, seen], axis=-1)
    count, prior = len(vocabulary.answers), initial_logit(settings, vocabulary)
    logits = layers.MemberDense(count, _QUIET, prior, name="answers")(known)
    logits = logits + layers.FixedProjection(count, name="answer_codes")(code)

    match = layers.FixedProjection(count, name="answer_texts")
    gains = layers.MemberDense(2, _QUIET, initial_bias=0.4)(asked)
    logits = logits + layers.AnswerEvidence(dtype="float32")(
        match(regions), inputs["region_mask"], image_index, weights, gains
    )
    # "Left of the table" is seldom the table, and "CT or MRI" is one of the two.
    likeness = ops.relu(layers.FixedProjection(count, name="answer_likeness")(texts))
    mentions = layers.PoolWords("total")(
        likeness**_MENTION_POWER, inputs["question_index"], image_index
    )
    logits = logits + layers.MemberDense(1, _QUIET)(asked) * ops.expand_dims(mentions, 2)
    logits = layers.AverageMembers(settings.loss, dtype="float32")(logits, image_index)
    return {"logits": logits, "region_attention": attention}


def _attend(
    regions: Tensor, inputs: Inputs, asked: Tensor, states: Tensor, texts: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each member picks a word for the anchor, and one that describes the target."""

    def pick_word() -> Tensor:
        scores = ops.squeeze(layers.MemberDense(1, _QUIET)(states), axis=-1)
        return layers.PickWords()(texts, scores, inputs["question_index"], inputs["image_index"])

    anchor, described, width = pick_word(), pick_word(), texts.shape[-1]
    target = layers.MemberDense(width)(asked) * width**-0.5
    target = target + layers.MemberDense(1, _QUIET)(asked) * described
    anchor, relation = _ANCHOR_SHARPNESS * anchor, layers.MemberDense(RELATIONS)(asked)
    return layers.RelativeAttention(name="attention")(
        regions,
        inputs["boxes"],
        inputs["region_mask"],
        inputs["image_index"],
        target,
        anchor,
        relation,
    )


def _gated_tanh(units: int, inputs: Tensor) -> Tensor:
    return gate(layers.MemberDense(units)(inputs), layers.MemberDense(units)(inputs))


def initialize(
    model: keras.Model, settings: Settings, vocabulary: Vocabulary, sample: TrainingSample
) -> None:
    """Give the model the text tower's vectors of its words and answers."""
    backbone = sample.features.encoder
    names = [*vocabulary.answers, *vocabulary.words[2 : 2 + _COMMON_WORDS]]
    vectors = text_vectors(backbone, [_PROMPT.format(name) for name in names])
    if vectors is None:
        note(
            f"{backbone} has no text tower, so answers cannot be matched with regions. This "
            "model does best on photos, or on a store extracted with the `accurate` preset."
        )
        return
    count = len(vocabulary.answers)
    vectors = _unit(_unit(vectors) - _unit(vectors).mean(axis=0))
    answers, words = vectors[:count], np.zeros((len(vocabulary.words), vectors.shape[1]), "float32")
    words[2 : 2 + len(vectors) - count] = vectors[count:]

    # The model sees standardised features, so the texts take on each feature's spread.
    undo = 1 / model.get_layer("standardize").scale.numpy()
    undo *= _MATCH_SPREAD / (
        ((sample.regions - sample.regions.mean(axis=0)) @ answers.T).std() or 1
    )
    model.get_layer("word_texts").embeddings.assign(words * undo)
    model.get_layer("answer_texts").kernel.assign((answers * undo).T)
    model.get_layer("answer_likeness").kernel.assign((answers / undo).T)
    model.get_layer("answer_codes").kernel.assign(_CODE_SCALE * _principal(answers, _CODE_WIDTH).T)

    if not sample.word_vectors:
        start = _principal(vectors[count:], settings.words.width)
        start *= _WORD_SPREAD / (start.std() or 1)
        learned = model.get_layer("words").embeddings
        table = np.array(learned.numpy())
        table[2 : 2 + len(start)] = np.tile(start, settings.encoder.paths)
        learned.assign(table)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _principal(vectors: np.ndarray, width: int) -> np.ndarray:
    """The vectors along their `width` main axes, padded with zeros if they have fewer."""
    axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :width]
    return np.pad(vectors @ axes, ((0, 0), (0, width - axes.shape[1])))
