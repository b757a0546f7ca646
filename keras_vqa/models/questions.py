"""From a pack's word ids to a vector for each question."""

from typing import Any, NamedTuple

import keras
from keras import ops

from keras_vqa import layers
from keras_vqa.inputs import CLOSING_STEPS
from keras_vqa.layers.common import Tensor
from keras_vqa.models.masks import Masks
from keras_vqa.models.taps import tap
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

Inputs = dict[str, Tensor]

WORD_INPUTS = ("image_index", "tokens", "question_index")
SELF_MASKING = ("srgd", "srgcd")  # The encoders that draw their own masks on the words.


class Encoded(NamedTuple):
    """The question encoder's output."""

    question: Tensor  # (packs, questions, width)
    states: Tensor  # (packs, lanes, steps, width), at each word.


def question_inputs(settings: Settings) -> tuple[str, ...]:
    """The inputs of a model that uses only `Encoded.question`, and so may share openings."""
    encoder = settings.encoder
    is_tree = encoder.depth > 0 and encoder.pooling == "last" and encoder.share_openings
    return (*WORD_INPUTS, "previous") if is_tree else WORD_INPUTS


def word_embedding(
    settings: Settings, vocabulary: Vocabulary, name: str = "words", **options: Any
) -> keras.layers.Embedding:
    """An embedding, or with `words.per_path` one for each path side by side."""
    copies = settings.encoder.paths if settings.words.per_path else 1
    return layers.Embedding(
        len(vocabulary.words),
        settings.words.width * copies,
        keras.initializers.RandomNormal(stddev=settings.words.spread),
        name=name,
        **options,
    )


def encode_question(words: Tensor, inputs: Inputs, settings: Settings, masks: Masks) -> Encoded:
    """Read the word vectors, and pool the states of each question's words."""
    encoder, states = settings.encoder, word_states(words, inputs, settings, masks)

    def pool(how: str, vectors: Tensor) -> Tensor:
        return layers.PoolWords(how)(vectors, inputs["question_index"], inputs["image_index"])

    if encoder.depth == 0:
        how = "mean" if encoder.pooling == "last" else encoder.pooling
        question = tap("question", pool(how, masks(words, "words")))
    elif encoder.structure == "joined":
        each_layer = [pool(encoder.pooling, masks(layer, "question")) for layer in states]
        question = masks.mark_dropped(tap("question", ops.concatenate(each_layer, axis=-1)))
    else:
        question = tap("question", pool(encoder.pooling, states[-1]))
    return Encoded(question, states[-1])


def word_states(words: Tensor, inputs: Inputs, settings: Settings, masks: Masks) -> list[Tensor]:
    """The encoder's output at each word; for the `joined` structure, each of its layers'."""
    encoder = settings.encoder
    if encoder.depth == 0:
        return [words]
    if "previous" in inputs:
        order = {"previous": inputs["previous"], "closing_steps": CLOSING_STEPS}
    else:
        order = {"resets": layers.QuestionStarts()(inputs["question_index"])}

    def encode(vectors: Tensor, depth: int, structure: str, split_inputs: bool) -> Tensor:
        return layers.MultiPathEncoder(
            units=encoder.units,
            depth=depth,
            num_paths=encoder.paths,
            structure=structure,
            dropout=masks.rate("question"),
            cell=encoder.cell,
            split_inputs=split_inputs,
            return_sequences=True,
            seed=masks.seed(),
            first_shortcut=structure == "ssg" or encoder.first_shortcut,
            memory_bias=encoder.memory_bias,
        )(vectors, **order)

    if encoder.structure in SELF_MASKING:
        structure = "srgcd" if masks.is_coherent else encoder.structure
        return [encode(words, encoder.depth, structure, settings.words.per_path)]
    words = masks(words, "words")
    if encoder.structure != "joined":
        return [encode(words, encoder.depth, encoder.structure, settings.words.per_path)]
    states = [encode(words, 1, "ssg", split_inputs=False)]
    while len(states) < encoder.depth:
        states.append(encode(masks(states[-1], "question"), 1, "ssg", split_inputs=True))
    return states
