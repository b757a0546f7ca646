"""Bottom-up attention with gated tanh layers (Teney et al., 2017): the dropout paper's baseline."""

from functools import partial

import keras
import numpy as np

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.classifier import classify, start_from_frequencies
from keras_vqa.models.images import attend, image_inputs, scaled_regions, whole_image
from keras_vqa.models.masks import Masks
from keras_vqa.models.questions import Inputs, encode_question, question_inputs, word_embedding
from keras_vqa.models.taps import tap
from keras_vqa.models.weights import TrainingSample
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

_BLIND_START_BIAS = 1.0  # Lets the question through the product, whatever the image.


def input_names(settings: Settings) -> tuple[str, ...]:
    return (*question_inputs(settings), *image_inputs(settings))


def build(inputs: Inputs, settings: Settings, vocabulary: Vocabulary) -> dict[str, Tensor]:
    sizes, masks = settings.model, Masks(settings)
    regions = scaled_regions(inputs, settings)
    words = word_embedding(settings, vocabulary)(inputs["tokens"])
    question = encode_question(words, inputs, settings, masks).question

    def gated_fusion(
        kind: type, units: int, vision: Tensor, vision_bias: float = 0.0
    ) -> tuple[layers.Fusion, Tensor, Tensor]:
        """A fusion and its two inputs, with the masks before or inside its gates."""
        vision, vision_rate = masks.for_gate(vision, "regions")
        asked, question_rate = masks.for_gate(question, "question")
        return kind(units, vision_rate, question_rate, masks.seed(), vision_bias), vision, asked

    if sizes.vision == "attention":
        fusion, keys, query = gated_fusion(layers.ConcatFusion, sizes.attention_units, regions)
        seen = attend(regions, inputs, settings, masks, fusion=fusion, keys=keys, query=query)
    else:
        seen = whole_image(regions, inputs)
    fusion, vision, asked = gated_fusion(
        layers.GatedProductFusion,
        sizes.fusion_units,
        seen.vision,
        vision_bias=_BLIND_START_BIAS * sizes.blind_start,
    )
    fused = tap("fusion", fusion(vision, asked))

    answers = partial(
        classify,
        settings=settings,
        vocabulary=vocabulary,
        masks=masks,
        vision=seen.vision,
        question=question,
    )
    if sizes.two_branch:
        text = masks(masks.gated_tanh(settings.words.width, fused))
        logits = layers.Projection(len(vocabulary.answers), name="text_answers")(text)
        logits = logits + answers(masks.gated_tanh(regions.shape[-1], fused))
    else:
        units = sizes.classifier_units
        logits = answers(masks.gated_tanh(units, fused) if units else fused)
    return {"logits": logits, "region_attention": seen.attention}


def initialize(
    model: keras.Model, settings: Settings, vocabulary: Vocabulary, sample: TrainingSample
) -> None:
    """Start each answer from its frequency, and in the text branch from its words' vectors."""
    if settings.model.blind_start and sample.mean_targets is not None:
        start_from_frequencies(model, settings, sample.mean_targets)
    if not (settings.model.two_branch and sample.word_vectors):
        return
    kernel, vectors = model.get_layer("text_answers").kernel, sample.word_vectors
    values = np.array(kernel.numpy())
    for column, answer in enumerate(vocabulary.answers):
        if found := [vectors[word] for word in vocabulary.split(answer) if word in vectors]:
            values[:, column] = np.mean(found, axis=0)
    kernel.assign(values)
