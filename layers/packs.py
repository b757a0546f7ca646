"""Moving between the images, words and questions of a pack (see docs/architecture.md).

`image_index`, `(packs, questions)`, gives each question's image within its pack.
`question_index`, `(packs, lanes, steps)`, gives each word's question. Both are -1 on padding.
Rows are moved by products with one-hot matrices, whose gradients are products too.
"""

from typing import Any

from keras import ops

from keras_vqa.layers.common import ConfiguredLayer, Shape, Tensor, check_option, serializable


def one_hot(index: Tensor, size: Any, dtype: str) -> Tensor:
    """`(...)` places to `(..., size)`; -1 gives zeros."""
    # Compared as floats, since TensorFlow compares int32 on the host, also beside a GPU.
    places = ops.cast(ops.arange(size, dtype="int32"), "float32")
    return ops.cast(ops.equal(ops.cast(index, "float32")[..., None], places), dtype)


def take_rows(rows: Tensor, index: Tensor | None) -> Tensor:
    """`(packs, n, ...)` rows to `(packs, m, ...)`, by a `(packs, m)` index; -1 gives zeros."""
    if index is None:
        return rows
    if "bool" in str(rows.dtype):
        return take_rows(ops.cast(rows, "float32"), index) > 0
    packs, count, *rest = ops.shape(rows)
    flat = ops.matmul(one_hot(index, count, rows.dtype), ops.reshape(rows, (packs, count, -1)))
    return ops.reshape(flat, (packs, ops.shape(index)[1], *rest))


def join_lanes(words: Tensor) -> Tensor:
    """`(packs, lanes, steps, ...)` to `(packs, lanes * steps, ...)`."""
    packs, lanes, steps, *rest = ops.shape(words)
    return ops.reshape(words, (packs, lanes * steps, *rest))


def word_membership(question_index: Tensor, image_index: Tensor, dtype: str) -> Tensor:
    """`(packs, questions, words)`: 1 where the word belongs to the question."""
    owners = one_hot(join_lanes(question_index), ops.shape(image_index)[1], dtype)
    return ops.swapaxes(owners, 1, 2)


def weighted_mean(weights: Tensor, values: Tensor) -> Tensor:
    """`(..., m, n)` counts and `(..., n, width)` values to `(..., m, width)`."""
    return ops.matmul(weights / ops.maximum(ops.sum(weights, -1, keepdims=True), 1), values)


@serializable
class QuestionStarts(ConfiguredLayer):
    """Marks each question's first word in `question_index`: where a recurrence resets.

    >>> ops.convert_to_numpy(QuestionStarts()(ops.array([[[0, 0, 1, 1]]]))).tolist()
    [[[True, False, True, False]]]
    """

    def call(self, question_index: Tensor) -> Tensor:
        before = ops.pad(question_index[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=-1)
        return ops.not_equal(question_index, before)


@serializable
class PoolWords(ConfiguredLayer):
    """One vector for each question, from `(packs, lanes, steps, width)` words.

    Args:
        how: `"last"` takes its last word, `"mean"` averages its words, `"total"` adds them,
            and `"sqrtn"` divides that total by the square root of their number.

    >>> words, owners = ops.array([[[[1.0], [3.0], [8.0]]]]), ops.array([[[0, 0, 1]]])
    >>> pooled = PoolWords("mean")(words, question_index=owners, image_index=ops.array([[0, 0]]))
    >>> ops.convert_to_numpy(pooled).tolist()
    [[[2.0], [8.0]]]
    """

    def __init__(self, how: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.how = "sqrtn" if how == "sum" else how  # Its name in settings and in saved models.
        check_option("how", self.how, ("last", "mean", "total", "sqrtn"))

    def call(self, words: Tensor, question_index: Tensor, image_index: Tensor) -> Tensor:
        if self.how == "last":
            after = ops.pad(question_index[..., 1:], ((0, 0), (0, 0), (0, 1)), constant_values=-1)
            question_index = ops.where(ops.equal(question_index, after), -1, question_index)
        membership = word_membership(question_index, image_index, self.compute_dtype)
        if self.how == "total":
            return ops.matmul(membership, join_lanes(words))
        mean = weighted_mean(membership, join_lanes(words))
        if self.how == "sqrtn":
            return mean * ops.sqrt(ops.sum(membership, -1, keepdims=True))
        return mean

    def compute_output_shape(self, words_shape: Shape, image_index_shape: Shape) -> Shape:
        return (*image_index_shape, words_shape[-1])


@serializable
class MaskedMean(ConfiguredLayer):
    """The mean of `(..., n, width)` values over the places where `(..., n)` `keep` is not zero.

    >>> float(MaskedMean()(ops.array([[1.0], [3.0], [9.0]]), ops.array([7, 2, 0]))[0])
    2.0
    """

    def call(self, values: Tensor, keep: Tensor) -> Tensor:
        weights = ops.cast(ops.cast(keep, "bool"), self.compute_dtype)[..., None]
        return ops.sum(values * (weights / ops.maximum(ops.sum(weights, -2, keepdims=True), 1)), -2)

    def compute_output_shape(self, values_shape: Shape) -> Shape:
        return (*values_shape[:-2], values_shape[-1])


@serializable
class SpreadImages(ConfiguredLayer):
    """Gives each question its image's row: `(packs, images, ...)` to `(packs, questions, ...)`."""

    def call(self, rows: Tensor, image_index: Tensor) -> Tensor:
        return take_rows(rows, image_index)

    def compute_output_shape(self, rows_shape: Shape, image_index_shape: Shape) -> Shape:
        return (*image_index_shape, *rows_shape[2:])
