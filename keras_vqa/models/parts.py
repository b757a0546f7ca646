"""The parts that every model is assembled from."""

import math
from functools import cached_property
from typing import Any

import keras
from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.masks import Masks
from keras_vqa.settings import Settings
from keras_vqa.settings.tree import CLOSING_STEPS
from keras_vqa.text import TAGS, Vocabulary


def pack_inputs(settings: Settings, feature_width: int) -> dict[str, Tensor]:
    lanes, images = (None, None), (None, None)
    shapes = {
        "image_index": ((None,), "int32"),
        "tokens": (lanes, "int32"),
        "question_index": (lanes, "int32"),
        "previous": (lanes, "int32"),
        "tags": (lanes, "int32"),
        "choices": ((None, None, None), "int32"),
        "regions": ((*images, feature_width), "float16"),
        "region_mask": (images, "bool"),
        "boxes": ((*images, 4), "float32"),
        "pooled": ((None, feature_width), "float16"),
    }
    return {
        name: keras.Input(shapes[name][0], dtype=shapes[name][1], name=name)
        for name in settings.input_names
    }


def tap(name: str, tensor: Tensor, **options: Any) -> Tensor:
    """Name a tensor, so that the siamese loss can find it."""
    return keras.layers.Activation("linear", name=name, **options)(tensor)


class Parts:
    """One model's inputs, masks, words and regions. Each part is built when first used."""

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        self.settings, self.sizes, self.vocabulary = settings, settings.model, vocabulary
        self.inputs = pack_inputs(settings, feature_width)
        self.image_index = self.inputs.get("image_index")
        self.masks = Masks(settings)

    @property
    def initial_logit(self) -> float:
        """Sigmoids that all start at one half saturate every hidden unit on their way down."""
        return -math.log(len(self.vocabulary.answers)) if self.settings.loss == "sigmoid" else 0.0

    def embedding(self, name: str, **options: Any) -> keras.layers.Embedding:
        words, encoder = self.settings.words, self.settings.encoder
        width = words.width * (encoder.paths if words.per_path else 1)
        initializer = keras.initializers.RandomNormal(stddev=0.3)  # About GloVe's spread.
        return keras.layers.Embedding(
            len(self.vocabulary.words), width, initializer, name=name, **options
        )

    @cached_property
    def word_embedding(self) -> keras.layers.Embedding:
        return self.embedding("words")

    @cached_property
    def words(self) -> Tensor:
        tokens = self.inputs["tokens"]
        if self.sizes.family != "mcb":
            return self.word_embedding(tokens)
        # MCB joins a learned vector to a frozen GloVe vector, in each path's share of the width.
        halves = [ops.tanh(self.embedding("learned_words")(tokens))]
        halves.append(self.embedding("words", trainable=False)(tokens))
        shares = halves[0].shape[-1] // self.settings.words.width
        if shares > 1:
            halves = [
                x
                for pair in zip(*(ops.split(h, shares, -1) for h in halves), strict=True)
                for x in pair
            ]
        return ops.concatenate(halves, axis=-1)

    @cached_property
    def word_states(self) -> list[Tensor]:
        """The encoder's output at each word; for `joined`, one for each layer."""
        encoder, masks = self.settings.encoder, self.masks
        if encoder.depth == 0:
            return [self.words]
        if self.settings.reads_word_tree:
            order = {"previous": self.inputs["previous"], "closing_steps": CLOSING_STEPS}
        else:
            order = {"resets": layers.QuestionStarts()(self.inputs["question_index"])}

        def encode(inputs: Tensor, depth: int, structure: str, split: bool) -> Tensor:
            rate = masks.rate("question")
            return layers.MultiPathEncoder(
                *(encoder.units, depth, encoder.paths, structure, rate, encoder.cell, split),
                return_sequences=True,
                seed=masks.seed(),
            )(inputs, **order)

        per_path = self.settings.words.per_path
        if encoder.structure in ("srgd", "srgcd"):  # These draw their own masks on the words.
            structure = "srgcd" if masks.is_coherent else encoder.structure
            return [encode(self.words, encoder.depth, structure, per_path)]
        words = masks(self.words, "words")
        if encoder.structure != "joined":
            return [encode(words, encoder.depth, encoder.structure, per_path)]
        states = [encode(words, 1, "ssg", False)]
        while len(states) < encoder.depth:
            states.append(encode(masks(states[-1], "question"), 1, "ssg", True))
        return states

    def pool_words(self, how: str, words: Tensor) -> Tensor:
        return layers.PoolWords(how)(words, self.inputs["question_index"], self.image_index)

    @cached_property
    def question(self) -> Tensor:
        """`(packs, questions, width)`."""
        encoder = self.settings.encoder
        if encoder.depth == 0:
            how = "mean" if encoder.pooling == "last" else encoder.pooling
            return tap("question", self.pool_words(how, self.masks(self.words, "words")))
        if encoder.structure != "joined":
            return tap("question", self.pool_words(encoder.pooling, self.word_states[0]))
        lasts = [
            self.pool_words(encoder.pooling, self.masks(s, "question")) for s in self.word_states
        ]
        return self.masks.mark_dropped(tap("question", ops.concatenate(lasts, axis=-1)))

    @cached_property
    def part_of_speech(self) -> Tensor:
        layer = layers.PartOfSpeechLayer(self.settings.words.width, len(TAGS), self.sizes.tag_width)
        # A residual encoder masks the words itself, and a second mask would be incoherent.
        encoder = self.settings.encoder
        masked_inside = encoder.depth and encoder.structure in ("srgd", "srgcd")
        words = self.words if masked_inside else self.masks(self.words, "words")
        return layer(words, self.inputs["tags"], self.image_index, self.inputs["question_index"])

    @cached_property
    def regions(self) -> Tensor:
        """`(packs, images, regions, width)`, or without the regions axis if pooled."""
        regions = self.inputs["pooled" if self.sizes.vision == "pooled" else "regions"]
        if self.sizes.scaling == "unit":
            return keras.layers.UnitNormalization(dtype="float32")(regions)
        if self.sizes.scaling == "standard":
            return layers.Standardize(name="standardize")(regions)
        return regions

    def whole_image(self) -> Tensor:
        """Each question's image as one vector, for models without attention."""
        image = self.regions
        if self.sizes.vision == "mean":
            image = layers.MaskedMean()(image, self.inputs["region_mask"])
        self.vision = tap("vision", layers.SpreadImages()(image, self.image_index))
        return self.vision

    def attend(self, fusion: layers.Fusion, keys: Tensor, query: Tensor, **options: Any) -> Tensor:
        """The regions, averaged by how well their `keys` match the `query`."""
        masks = self.masks
        attention = layers.TopDownAttention(
            fusion,
            self.sizes.glimpses,
            dropout=masks.rate("attention"),
            seed=masks.seed(),
            name="attention",
            **options,
        )
        pools_dropped = self.settings.dropout.pool_dropped_regions
        values = masks(self.regions, "regions") if pools_dropped else self.regions
        vision = attention(keys, query, self.inputs["region_mask"], self.image_index, values)[0]
        self.vision = tap("vision", vision)
        return masks.mark_dropped(self.vision) if pools_dropped else self.vision
