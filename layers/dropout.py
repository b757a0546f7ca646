"""Coherent dropout."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.layers.common import ConfiguredLayer, Shape, Tensor, serializable


@serializable
class CoherentDropout(ConfiguredLayer):
    """Dropout whose mask is shared by every layer given the same seed.

    Fang et al. (2019), Eq. 4. Put one layer before a fork (Fig. 2(c)), or one with the same
    seed in each branch (Fig. 2(b)). Layers that share a seed must each be called once a step, on
    tensors of one shape. The place in the sequence of masks is saved with the weights, so a
    loaded model goes on to new masks.

    Args:
        rate: Share of units dropped in training.
        seed: Names the sequence of masks. Without one, the layer shares with no other.
        shared_axis: An axis along which the mask repeats, if any.

    >>> ones = ops.ones((2, 64))
    >>> left, right = (CoherentDropout(0.5, seed=1)(ones, training=True) for _ in range(2))
    >>> bool(ops.all(left == right))
    True
    """

    def __init__(
        self, rate: float, seed: int | None = None, shared_axis: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise ValueError(f"`rate` must lie in [0, 1). Received: rate={rate}")
        self.rate, self.seed, self.shared_axis = rate, seed, shared_axis
        # A generator each: a shared one would advance between the branches.
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.supports_masking = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or self.rate == 0:
            return inputs
        shape = list(ops.shape(inputs))
        if self.shared_axis is not None:
            shape[self.shared_axis] = 1
        # A random key for each row and each column, hashed together, is several times
        # cheaper than a random number for each unit.
        rows, columns = (
            ops.cast(keras.random.randint(part, 0, 2**31 - 1, seed=self.seed_generator), "uint32")
            for part in ((*shape[:-1], 1), (shape[-1],))
        )
        keep = _mix(ops.bitwise_xor(rows, columns)) >= np.uint32(int(self.rate * 2**32))
        return ops.where(keep, inputs * (1 / (1 - self.rate)), ops.zeros_like(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def save_own_variables(self, store: Any) -> None:
        store["position"] = self.seed_generator.state.numpy().astype("int64")

    def load_own_variables(self, store: Any) -> None:
        self.seed_generator.state.assign(store["position"][...])


def _mix(bits: Tensor) -> Tensor:
    """Scramble values with the multipliers of MurmurHash3's finaliser.

    They are unsigned, because TensorFlow does int32 arithmetic on the host, also beside a GPU.
    """
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(multiplier)
    return bits + np.uint32(2**31)  # Saved runs go on with the masks of this offset.


def site_seed(seed: int | None, site: int) -> int | None:
    """A seed of its own for each dropout site under one parent seed."""
    return None if seed is None else (seed * 1_000_003 + 7_919 * (site + 1)) % (2**31 - 1)
