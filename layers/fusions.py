"""Ways to merge what is seen with what is asked. All have one signature."""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_positive,
    serializable,
)
from keras_vqa.layers.dense import GatedProjection, GatedTanh, Projection, WeightNormDense, gate
from keras_vqa.layers.dropout import site_seed
from keras_vqa.layers.fourier import irfft, rfft
from keras_vqa.layers.packs import take_rows

_BUCKETS = "buckets"


class Fusion(ConfiguredLayer):
    """`fusion(vision, question, image_index=None)`, giving `units` features.

    | vision | question | image_index | result |
    |---|---|---|---|
    | `(batch, v)` | `(batch, q)` | | `(batch, units)` |
    | `(batch, regions, v)` | `(batch, q)` | | `(batch, regions, units)` |
    | `(p, images, regions, v)` | `(p, n, q)` | `(p, n)` | `(p, n, regions, units)` |

    The last row is for p packs of n questions.

    Each side is prepared alone, so an image is prepared once for all its questions and a
    question once for all regions. A subclass writes `make_side` and `combine`.

    >>> class SumFusion(Fusion):
    ...     def make_side(self, name, input_shape):
    ...         return self.child(Projection, name, input_shape, self.units)
    ...
    ...     def combine(self, vision, question):
    ...         return vision + question
    >>> SumFusion(8)(keras.Input((36, 32)), keras.Input((16,))).shape
    (None, 36, 8)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_positive(units=units)
        self.units = units

    def make_side(self, name: str, input_shape: Shape) -> keras.layers.Layer:
        """The built layer that prepares the `"vision"` or the `"question"` side."""
        raise NotImplementedError

    def combine(self, vision: Any, question: Any) -> Tensor:
        """Merge the two sides' outputs, which broadcast against each other."""
        raise NotImplementedError

    def build(self, vision_shape: Shape, question_shape: Shape) -> None:
        self.vision_side = self.make_side("vision", vision_shape)
        self.question_side = self.make_side("question", question_shape)

    def call(
        self,
        vision: Tensor,
        question: Tensor,
        image_index: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        if len(vision.shape) > len(question.shape):
            question = question[..., None, :]
        seen = keras.tree.map_structure(
            lambda part: take_rows(part, image_index), self.vision_side(vision, training=training)
        )
        return self.combine(seen, self.question_side(question, training=training))

    def compute_output_shape(self, vision_shape: Shape, question_shape: Shape) -> Shape:
        return (*question_shape[:-1], *vision_shape[len(question_shape) - 1 : -1], self.units)


class _GatedFusion(Fusion):
    side_type: type

    def __init__(
        self,
        units: int,
        vision_branch_dropout: float = 0.0,
        question_branch_dropout: float = 0.0,
        seed: int | None = None,
        vision_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, **kwargs)
        self.vision_branch_dropout, self.vision_bias = vision_branch_dropout, vision_bias
        self.question_branch_dropout, self.seed = question_branch_dropout, seed

    def make_side(self, name: str, input_shape: Shape) -> keras.layers.Layer:
        is_vision = name == "vision"
        rate = self.vision_branch_dropout if is_vision else self.question_branch_dropout
        return self.child(
            self.side_type,
            name,
            input_shape,
            self.units,
            branch_dropout=rate,
            seed=site_seed(self.seed, is_vision),
            initial_bias=self.vision_bias if is_vision else 0.0,
        )


@serializable
class ConcatFusion(_GatedFusion):
    """A gated tanh of `[vision; question]`, computed as a sum of the two parts' projections.

    The dropout arguments are `GatedTanh`'s `branch_dropout` for each part, and
    `vision_bias` is its `initial_bias` for the vision side.

    >>> ConcatFusion(8)(keras.Input((32,)), keras.Input((16,))).shape
    (None, 8)
    """

    side_type = GatedProjection

    def combine(self, vision: Any, question: Any) -> Tensor:
        return gate(vision[0] + question[0], vision[1] + question[1])


@serializable
class GatedProductFusion(_GatedFusion):
    """`GatedTanh(vision) * GatedTanh(question)`, with `ConcatFusion`'s arguments.

    With a `vision_bias` of 0 the image gives each unit a random sign, which hides the question.

    >>> GatedProductFusion(8)(keras.Input((32,)), keras.Input((16,))).shape
    (None, 8)
    """

    side_type = GatedTanh

    def combine(self, vision: Tensor, question: Tensor) -> Tensor:
        return vision * question


@serializable
class ReluProductFusion(Fusion):
    """`R(vision) * R(question)`, where R is a `WeightNormDense` layer with ReLU.

    >>> ReluProductFusion(8)(keras.Input((32,)), keras.Input((16,))).shape
    (None, 8)
    """

    def make_side(self, name: str, input_shape: Shape) -> keras.layers.Layer:
        return self.child(WeightNormDense, name, input_shape, self.units, "relu")

    def combine(self, vision: Tensor, question: Tensor) -> Tensor:
        return vision * question


@serializable
class MutanFusion(Fusion):
    """The Tucker core of Ben-younes et al. (2017): `sum_r (U_r v + c_r) * (V_r q + e_r)`.

    Args:
        units: Output width.
        rank: Number of terms in the sum.

    >>> MutanFusion(8, rank=5)(keras.Input((32,)), keras.Input((16,))).shape
    (None, 8)
    """

    def __init__(self, units: int, rank: int = 5, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        check_positive(rank=rank)
        self.rank = rank

    def make_side(self, name: str, input_shape: Shape) -> keras.layers.Layer:
        return self.child(Projection, name, input_shape, self.rank * self.units)

    def combine(self, vision: Tensor, question: Tensor) -> Tensor:
        terms = zip(*(ops.split(side, self.rank, -1) for side in (vision, question)), strict=True)
        return sum(v * q for v, q in terms)


@serializable
class CountSketch(ConfiguredLayer):
    """The Fourier transform of a count sketch, as `(real, imaginary)`.

    Each input's bucket and sign are drawn once, never trained, and saved with the weights.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: Shape) -> None:
        def fixed(name: str, values: Tensor, dtype: str) -> Any:
            weight = self.add_weight(
                shape=input_shape[-1:], initializer="zeros", dtype=dtype, trainable=False, name=name
            )
            weight.assign(values)
            return weight

        def draw(count: int) -> Tensor:
            return ops.floor(keras.initializers.RandomUniform(0, count)(input_shape[-1:])) % count

        # Float buckets are exact below 2**24, and TensorFlow keeps int32 variables off a GPU.
        self.buckets = fixed(_BUCKETS, draw(self.units), "float32")
        self.signs = fixed("signs", 2 * draw(2) - 1, "float32")

    def call(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        columns = ops.transpose(ops.reshape(inputs * self.signs, (-1, inputs.shape[-1])))
        sketch = ops.segment_sum(columns, ops.cast(self.buckets, "int32"), self.units)
        sketch = ops.reshape(ops.transpose(sketch), (*ops.shape(inputs)[:-1], self.units))
        return rfft(sketch, self.units)


@serializable
class CompactBilinearFusion(Fusion):
    """Multimodal compact bilinear pooling (Fukui et al., 2016), in float32 at any precision.

    Args:
        units: Size of the sketch of the outer product.
        normalize: Whether a signed square root and unit length follow, as in the paper.

    >>> CompactBilinearFusion(64)(keras.Input((32,)), keras.Input((16,))).shape
    (None, 64)
    """

    def __init__(self, units: int, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.normalize = normalize

    def make_side(self, name: str, input_shape: Shape) -> keras.layers.Layer:
        return self.child(CountSketch, name, input_shape, self.units, dtype="float32")

    def combine(self, vision: Any, question: Any) -> Tensor:
        (a, b), (c, d) = vision, question
        pooled = irfft((a * c - b * d, a * d + b * c), self.units)
        if self.normalize:  # Both roots have an infinite slope at zero.
            pooled = pooled * ops.rsqrt(ops.abs(pooled) + 1e-6)
            pooled = pooled * ops.rsqrt(ops.sum(pooled * pooled, -1, keepdims=True) + 1e-6)
        return ops.cast(pooled, self.compute_dtype)


def suits_xla(model: keras.Model) -> bool:
    """Whether to give a model `jit_compile=True`.

    Only a `CompactBilinearFusion` on TensorFlow without a GPU rules it out: there, two FFTs at
    once can deadlock the threads of XLA.
    """
    has_sketch = any(weight.name == _BUCKETS for weight in model.weights)  # At any depth.
    if not has_sketch or keras.backend.backend() != "tensorflow":
        return True
    return bool(keras.distribution.list_devices("gpu"))
