"""The two layers that the Visual7W paper adds to its MLP."""

from typing import Any

from keras import ops

from keras_vqa.layers.attention import pool_regions
from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_positive,
    masked_softmax,
    project,
    serializable,
)
from keras_vqa.layers.dense import Projection
from keras_vqa.layers.embedding import Embedding
from keras_vqa.layers.packs import join_lanes, one_hot, take_rows, weighted_mean, word_membership


@serializable
class ParallelCoAttention(ConfiguredLayer):
    """Attends to regions and words at once (Lu et al., 2016; section 3.3 of the Visual7W paper).

    `C = tanh(Q' Wc V)`, `Hv = tanh(Wv V + Wq Q C)`, `Hq = tanh(Wq Q + Wv V C')`, and each
    attention is a softmax of `w' H`.

    Reads `(batch, regions, v)` and `(batch, time, q)`, or packs with both indices. Returns the
    attended region `(batch, v)`, the attended word `(batch, q)`, and the weights
    `(batch, regions)` and `(batch, time)`. For packs, the word weights are shaped like
    `question_index`.

    Args:
        units: The hidden width k.
        attention_penalty: Weight of a loss on each question's squared visual attention, summed
            over regions, which smooths the map.

    Call arguments:
        region_mask, word_mask: True for real regions and words.
        image_index, question_index: For packs.

    >>> outputs = ParallelCoAttention(8)(keras.Input((36, 32)), keras.Input((14, 16)))
    >>> [output.shape for output in outputs]
    [(None, 32), (None, 16), (None, 36), (None, 14)]
    """

    def __init__(self, units: int, attention_penalty: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_positive(units=units)
        self.units, self.attention_penalty = units, attention_penalty

    def build(self, regions_shape: Shape, words_shape: Shape) -> None:
        v, q, k = regions_shape[-1], words_shape[-1], self.units
        self.affinity_kernel = self.add_weight(shape=(q, v), name="affinity_kernel")
        self.region_kernel = self.add_weight(shape=(v, k), name="region_kernel")
        self.word_kernel = self.add_weight(shape=(q, k), name="word_kernel")
        self.region_scorer = self.add_weight(shape=(k, 1), name="region_scorer")
        self.word_scorer = self.add_weight(shape=(k, 1), name="word_scorer")

    def call(
        self,
        regions: Tensor,
        words: Tensor,
        region_mask: Tensor | None = None,
        word_mask: Tensor | None = None,
        image_index: Tensor | None = None,
        question_index: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        if region_mask is None:
            region_mask = ops.ones_like(regions[..., 0], "bool")
        if image_index is not None:
            return self._attend(regions, words, region_mask, image_index, question_index)
        # Plain input is a batch of packs with one image and one question each.
        owner = ops.zeros_like(words[:, None, :, 0], "int32")
        if word_mask is not None:
            owner = ops.where(word_mask[:, None], owner, -1)
        first = ops.zeros_like(owner[..., 0])
        outputs = self._attend(regions[:, None], words[:, None], region_mask[:, None], first, owner)
        return tuple(output[:, 0] for output in outputs)

    def _attend(
        self,
        regions: Tensor,
        words: Tensor,
        region_mask: Tensor,
        image_index: Tensor,
        question_index: Tensor,
    ) -> tuple[Tensor, ...]:
        # Axes: p packs, i images, r regions, q questions, n words of the pack.
        dtype, words = self.compute_dtype, join_lanes(words)
        member = word_membership(question_index, image_index, dtype)
        shows = one_hot(image_index, ops.shape(regions)[1], dtype)
        word_sees = ops.einsum("pqn,pqi->pni", member, shows)[..., None]
        word_sees = word_sees * ops.cast(region_mask, dtype)[:, None]
        affinity = ops.einsum("pnv,pirv->pnir", project(words, self.affinity_kernel), regions)
        affinity = ops.tanh(affinity) * word_sees
        seen, asked = project(regions, self.region_kernel), project(words, self.word_kernel)

        word_hidden = ops.tanh(asked + ops.einsum("pnir,pirk->pnk", affinity, seen))
        word_scores = ops.swapaxes(project(word_hidden, self.word_scorer), 1, 2)
        word_weights = ops.cast(masked_softmax(word_scores, member > 0, axis=-1), dtype)

        own_affinity = member[..., None] * ops.sum(affinity, axis=2)[:, None]  # (p, q, n, r)
        from_words = ops.einsum("pqnr,pnk->pqrk", own_affinity, asked)
        region_scores = project(
            ops.tanh(take_rows(seen, image_index) + from_words), self.region_scorer
        )
        real = take_rows(region_mask, image_index)[..., None]
        region_weights = masked_softmax(region_scores, real, axis=-2)
        if self.attention_penalty:
            questions = ops.maximum(ops.sum(ops.cast(image_index >= 0, "float32")), 1)
            self.add_loss(self.attention_penalty * ops.sum(ops.square(region_weights)) / questions)
        region_weights = ops.cast(region_weights, dtype)
        return (
            pool_regions(regions, region_weights, image_index),
            ops.matmul(word_weights, words),
            region_weights[..., 0],
            ops.reshape(ops.sum(word_weights, axis=1), ops.shape(question_index)),
        )

    def compute_output_shape(
        self, regions_shape: Shape, words_shape: Shape, image_index_shape: Shape | None = None
    ) -> tuple[Shape, ...]:
        leading = image_index_shape or words_shape[:1]
        widths = (regions_shape[-1], words_shape[-1], regions_shape[-2])
        return (*((*leading, width) for width in widths), words_shape[:-1])


@serializable
class PartOfSpeechLayer(ConfiguredLayer):
    """`mean_i (W [word_i; tag_i] + b) ** 3` over real words (section 3.4 of the Visual7W paper).

    Reads `(batch, time, width)` word vectors and `(batch, time)` tag ids, 0 on padding, or packs
    with both indices. Returns `(batch, units)`. It computes in float32, since a cube overflows
    float16 past 40, and under float16 it clips its result to a range that later layers can sum.

    Args:
        units: Output width.
        num_tags: One more than the highest tag id.
        tag_width: Width of the tag embeddings.

    >>> words, tags = keras.Input((14, 16)), keras.Input((14,), dtype="int32")
    >>> PartOfSpeechLayer(8, num_tags=40)(words, tags).shape
    (None, 8)
    """

    def __init__(self, units: int, num_tags: int, tag_width: int = 150, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.num_tags, self.tag_width = units, num_tags, tag_width

    def build(self, words_shape: Shape) -> None:
        self.tag_embedding = self.child(
            Embedding, "tags", (None,), self.num_tags, self.tag_width, dtype="float32"
        )
        shape = (None, words_shape[-1] + self.tag_width)
        self.dense = self.child(Projection, "dense", shape, self.units, dtype="float32")

    def call(
        self,
        words: Tensor,
        tags: Tensor,
        image_index: Tensor | None = None,
        question_index: Tensor | None = None,
    ) -> Tensor:
        linear = self.dense(
            ops.concatenate([ops.cast(words, "float32"), self.tag_embedding(tags)], -1)
        )
        cubes = linear * linear * linear
        if image_index is None:
            mean = weighted_mean(ops.cast(tags > 0, "float32")[:, None], cubes)[:, 0]
        else:
            membership = word_membership(question_index, image_index, "float32")
            mean = weighted_mean(membership, join_lanes(cubes))
        if self.compute_dtype == "float16":
            mean = ops.clip(mean, -1e3, 1e3)
        return ops.cast(mean, self.compute_dtype)

    def compute_output_shape(
        self, words_shape: Shape, image_index_shape: Shape | None = None
    ) -> Shape:
        return (*(image_index_shape or words_shape[:1]), self.units)
