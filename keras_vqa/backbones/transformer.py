"""Frozen transformer parts, made straight from the arrays of a PyTorch checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
from keras import ops
from safetensors import safe_open

from keras_vqa.layers.common import Tensor
from keras_vqa.layers.converting import is_converting

_HIDDEN = -1e4  # Added to an attention score. It stays finite in every precision.


@dataclass(frozen=True)
class Checkpoint:
    """A place among the arrays of a safetensors file: `checkpoint / "encoder" / 3`."""

    file: Path
    prefix: str = ""

    def __truediv__(self, name: object) -> "Checkpoint":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        # Opened for each array, or every page that was read would stay in memory beside its copy.
        with safe_open(self.file, "np") as arrays:
            return arrays.get_tensor(self.prefix + name).astype("float32", copy=False)


class Frozen(keras.layers.Layer):
    """A float32 layer whose weights are given."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32", trainable=False)
        self.built = True

    def hold(self, array: np.ndarray) -> keras.Variable:
        weight = self.add_weight(shape=array.shape, initializer="zeros", trainable=False)
        weight.assign(array)
        return weight


class Linear(Frozen):
    """One or more of a checkpoint's linear layers, side by side, on `(rows, width)` inputs."""

    def __init__(self, *sources: Checkpoint) -> None:
        super().__init__()
        self.kernel = self.hold(np.vstack([source["weight"] for source in sources]).T)
        self.bias = self.hold(np.concatenate([source["bias"] for source in sources]))

    def call(self, rows: Tensor) -> Tensor:
        return ops.matmul(rows, self.kernel) + self.bias


class Norm(Frozen):
    """Layer normalisation over the last axis."""

    def __init__(self, source: Checkpoint, epsilon: float) -> None:
        super().__init__()
        self.gain, self.bias = self.hold(source["weight"]), self.hold(source["bias"])
        self.epsilon = epsilon

    def call(self, rows: Tensor) -> Tensor:
        centred = rows - ops.mean(rows, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        return centred * ops.rsqrt(variance + self.epsilon) * self.gain + self.bias


def split_heads(rows: Tensor, heads: int, size: int, length: int | None = None) -> Tensor:
    """`(rows, parts * heads * size)` to `(parts, sequences, heads, length, size)`.

    Without a `length`, all the rows are one sequence.
    """
    sequences = (-1, length) if length else (1, -1)
    shaped = ops.reshape(rows, (*sequences, rows.shape[-1] // heads // size, heads, size))
    return ops.transpose(shaped, (2, 0, 3, 1, 4))


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The heads' results as rows again, and their `(sequences, heads, queries, keys)` weights."""
    heads, size = queries.shape[1], queries.shape[-1]
    scores = ops.matmul(queries * size**-0.5, ops.swapaxes(keys, 2, 3))
    if visible is not None:
        scores = scores + _HIDDEN * (1 - ops.cast(visible, "float32"))
    if is_converting():  # Those runtimes have one quick kernel for a softmax.
        weights = ops.softmax(scores)
        mixed = ops.matmul(weights, values)
    else:  # Dividing after the product saves a pass over the scores: a tenth of a photo's time.
        raised = ops.exp(scores - ops.max(scores, axis=-1, keepdims=True))
        total = ops.sum(raised, axis=-1, keepdims=True)
        weights, mixed = raised / total, ops.matmul(raised, values) / total
    return ops.reshape(ops.swapaxes(mixed, 1, 2), (-1, heads * size)), weights


def gelu(rows: Tensor) -> Tensor:
    return ops.gelu(rows, approximate=False)
