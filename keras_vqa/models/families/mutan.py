"""Multimodal Tucker fusion (Ben-younes et al., 2017)."""

from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.classifier import classify
from keras_vqa.models.images import attend, image_inputs, scaled_regions, whole_image
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import (
    Inputs,
    encode_question,
    question_inputs,
    word_embedding,
)
from keras_vqa.models.taps import tap
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary


def input_names(settings: Settings) -> tuple[str, ...]:
    return (*question_inputs(settings), *image_inputs(settings))


def build(inputs: Inputs, settings: Settings, vocabulary: Vocabulary) -> dict[str, Tensor]:
    sizes, masks = settings.model, Masks(settings)
    regions = scaled_regions(inputs, settings)
    words = word_embedding(settings, vocabulary)(inputs["tokens"])
    question = encode_question(words, inputs, settings, masks).question

    def narrow(tensor: Tensor) -> Tensor:
        return layers.Projection(sizes.attention_units, "tanh")(tensor)

    if sizes.vision == "attention":
        seen = attend(
            regions,
            inputs,
            settings,
            masks,
            fusion=layers.MutanFusion(sizes.fusion_units, sizes.rank),
            keys=narrow(masks(regions, "regions")),
            query=narrow(masks(question, "question")),
        )
    else:
        seen = whole_image(regions, inputs)
    vision = masks(seen.vision, "regions")
    count = vision.shape[-1] // regions.shape[-1]
    glimpses = ops.split(vision, count, axis=-1) if count > 1 else [vision]
    vision = ops.concatenate([narrow(glimpse) for glimpse in glimpses], axis=-1)
    asked = narrow(masks(question, "question"))
    fused = tap("fusion", layers.MutanFusion(sizes.fusion_units, sizes.rank)(vision, asked))
    logits = classify(fused, settings, vocabulary, masks, vision=seen.vision, question=question)
    return {"logits": logits, "region_attention": seen.attention}
