"""The Visual7W paper's MLP, which scores each question's own candidates."""

from keras import ops

from keras_vqa import layers
from keras_vqa.errors import InputError
from keras_vqa.layers.common import Tensor
from keras_vqa.models.images import image_inputs, scaled_regions, whole_image
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import (
    SELF_MASKING,
    WORD_INPUTS,
    Inputs,
    encode_question,
    word_embedding,
    word_states,
)
from keras_vqa.models.taps import tap
from keras_vqa.settings import Settings
from keras_vqa.text import TAGS, Vocabulary

_EMPTY_CHOICE_LOGIT = -1e4


def input_names(settings: Settings) -> tuple[str, ...]:
    shown = settings.model.inputs
    if shown == "answer":
        return ("choices",)
    tags = ("tags",) if settings.model.tag_width else ()
    return ("choices", *WORD_INPUTS, *tags, *(image_inputs(settings) if shown == "all" else ()))


def build(inputs: Inputs, settings: Settings, vocabulary: Vocabulary) -> dict[str, Tensor]:
    sizes, masks, choices = settings.model, Masks(settings), inputs["choices"]
    if not sizes.classifier_units:
        raise InputError("A multiple-choice model needs `model.classifier_units` above 0.")
    embedding = word_embedding(settings, vocabulary)
    candidates = layers.MaskedMean()(embedding(choices), choices)

    context: list[Tensor] = []
    attention: dict[str, Tensor] = {}
    if sizes.inputs != "answer":
        words = embedding(inputs["tokens"])
        if sizes.inputs == "all" and sizes.vision == "attention":
            context, attention = _co_attend(words, inputs, settings, masks)
        else:
            if sizes.inputs == "all":
                seen = whole_image(scaled_regions(inputs, settings), inputs)
                context.append(masks(seen.vision, "regions"))
            question = encode_question(words, inputs, settings, masks).question
            context.append(masks(question, "question"))
        if "tags" in inputs:
            context.append(_part_of_speech(words, inputs, settings, masks))

    hidden = layers.CandidateDense(sizes.classifier_units, "relu")([candidates, *context])
    # The context feeds every candidate, so coherent dropout gives them all one mask.
    hidden = masks(tap("fusion", hidden), shared_axis=-2 if masks.is_coherent else None)
    logits = ops.squeeze(layers.Projection(1)(hidden), axis=-1)
    return {
        "logits": ops.where(ops.any(choices, axis=-1), logits, _EMPTY_CHOICE_LOGIT),
        **attention,
    }


def _co_attend(
    words: Tensor, inputs: Inputs, settings: Settings, masks: Masks
) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The attended image and question, and the two attention maps."""
    sizes = settings.model
    layer = layers.ParallelCoAttention(
        sizes.attention_units, sizes.attention_penalty, name="attention"
    )
    regions = masks(scaled_regions(inputs, settings), "regions")
    states = word_states(words, inputs, settings, masks)[-1]
    vision, question, on_regions, on_words = layer(
        regions,
        masks(states, "question" if settings.encoder.depth else "words"),
        region_mask=inputs["region_mask"],
        image_index=inputs["image_index"],
        question_index=inputs["question_index"],
    )
    context = [tap("vision", vision), tap("question", question)]
    return context, {"region_attention": on_regions, "word_attention": on_words}


def _part_of_speech(words: Tensor, inputs: Inputs, settings: Settings, masks: Masks) -> Tensor:
    # A residual encoder masks the words itself, and a second mask would be incoherent.
    if not (settings.encoder.depth and settings.encoder.structure in SELF_MASKING):
        words = masks(words, "words")
    layer = layers.PartOfSpeechLayer(settings.words.width, len(TAGS), settings.model.tag_width)
    return layer(words, inputs["tags"], inputs["image_index"], inputs["question_index"])
