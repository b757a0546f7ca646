"""Multimodal compact bilinear pooling (Fukui et al., 2016)."""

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
    words = _word_vectors(inputs["tokens"], settings, vocabulary)
    question = encode_question(words, inputs, settings, masks).question
    asked = masks(question, "question")  # One dropped question feeds both poolings.

    if sizes.vision == "attention":
        seen = attend(
            regions,
            inputs,
            settings,
            masks,
            fusion=layers.CompactBilinearFusion(sizes.attention_units),
            keys=masks(regions, "regions"),
            query=asked,
            hidden_units=sizes.scorer_units,
        )
    else:
        seen = whole_image(regions, inputs)
    fusion = layers.CompactBilinearFusion(sizes.fusion_units)
    fused = tap("fusion", fusion(masks(seen.vision, "regions"), asked))
    logits = classify(fused, settings, vocabulary, masks, vision=seen.vision, question=question)
    return {"logits": logits, "region_attention": seen.attention}


def _word_vectors(tokens: Tensor, settings: Settings, vocabulary: Vocabulary) -> Tensor:
    """A learned vector beside a second one, which stays fixed if it is pretrained."""
    learned = ops.tanh(word_embedding(settings, vocabulary, "learned_words")(tokens))
    second = word_embedding(settings, vocabulary, trainable=not settings.words.pretrained)(tokens)
    paths = learned.shape[-1] // settings.words.width
    if paths == 1:
        return ops.concatenate([learned, second], axis=-1)
    pairs = zip(ops.split(learned, paths, -1), ops.split(second, paths, -1), strict=True)
    return ops.concatenate([half for pair in pairs for half in pair], axis=-1)
