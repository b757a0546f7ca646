"""The Visual7W paper's MLP, which scores each question's own candidates."""

from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.parts import Parts, tap

_EMPTY_CHOICE_LOGIT = -1e4


def choice_mlp(parts: Parts) -> Tensor:
    sizes, masks, choices = parts.sizes, parts.masks, parts.inputs["choices"]
    candidates = layers.MaskedMean()(parts.word_embedding(choices), choices)
    context = []
    if sizes.inputs == "all" and sizes.vision == "attention":
        context = _co_attended(parts)
    elif sizes.inputs == "all":
        context = [masks(parts.whole_image(), "regions"), masks(parts.question, "question")]
    elif sizes.inputs == "question":
        context = [masks(parts.question, "question")]
    if "tags" in parts.inputs:
        context.append(parts.part_of_speech)
    hidden = layers.CandidateDense(sizes.classifier_units, "relu")([candidates, *context])
    # The context feeds every candidate, so coherent dropout gives them all one mask.
    hidden = masks(tap("fusion", hidden), shared_axis=-2 if masks.is_coherent else None)
    logits = ops.squeeze(layers.Projection(1)(hidden), axis=-1)
    return ops.where(ops.any(choices, axis=-1), logits, _EMPTY_CHOICE_LOGIT)


def _co_attended(parts: Parts) -> list[Tensor]:
    masks, sizes = parts.masks, parts.sizes
    site = "question" if parts.settings.encoder.depth else "words"
    attention = layers.ParallelCoAttention(
        sizes.attention_units, sizes.attention_penalty, name="attention"
    )
    vision, question, *_ = attention(
        masks(parts.regions, "regions"),
        masks(parts.word_states[-1], site),
        region_mask=parts.inputs["region_mask"],
        image_index=parts.image_index,
        question_index=parts.inputs["question_index"],
    )
    return [tap("vision", vision), tap("question", question)]
