"""The weight-normalised variant of bottom-up attention, with ReLU in place of gated tanh."""

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.classifier import classify
from keras_vqa.models.images import attend, image_inputs, scaled_regions, whole_image
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import Inputs, encode_question, question_inputs, word_embedding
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

    if sizes.vision == "attention":
        seen = attend(
            regions,
            inputs,
            settings,
            masks,
            fusion=layers.ReluProductFusion(sizes.attention_units),
            keys=masks(regions, "regions"),
            query=masks(question, "question"),
            weight_norm=True,
        )
    else:
        seen = whole_image(regions, inputs)
    fusion = layers.ReluProductFusion(sizes.fusion_units)
    hidden = tap("fusion", fusion(masks(seen.vision, "regions"), masks(question, "question")))
    if sizes.classifier_units:
        hidden = layers.WeightNormDense(sizes.classifier_units, "relu")(hidden)
    logits = classify(
        hidden,
        settings,
        vocabulary,
        masks,
        vision=seen.vision,
        question=question,
        kind=layers.WeightNormDense,
    )
    return {"logits": logits, "region_attention": seen.attention}
