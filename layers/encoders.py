"""The question encoders of Fang et al. (2019), section 3.3."""

from typing import Any

from keras import ops

from keras_vqa.layers.common import (
    ConfiguredLayer,
    Shape,
    Tensor,
    check_option,
    check_positive,
    serializable,
)
from keras_vqa.layers.dropout import CoherentDropout, site_seed
from keras_vqa.layers.recurrence import CELLS, ParallelRecurrence, path_kernel, project_paths

_MASKS_PER_LAYER = {"ssg": 0, "srg": 0, "srgd": 2, "srgcd": 1}


@serializable
class MultiPathEncoder(ConfiguredLayer):
    """`num_paths` stacks of `depth` recurrent layers, their outputs joined (Fig. 5).

    Reads `(..., time, width)` with an optional Keras mask and returns the last real step,
    `units * num_paths` wide. All paths advance in one batched product.

    Args:
        units: Width of each path. If the input's differs, the first residual is projected.
        depth: Layers in each path.
        num_paths: Paths, which share no weights.
        structure: From Fig. 4, with R a recurrent layer and D a dropout mask:
            `"ssg"`, straight stacked GRUs, is `R(x)`;
            `"srg"`, stacked residual GRUs, is `R(x) + x`;
            `"srgd"`, the same with dropout, is `R(D1 x) + D2 x`;
            `"srgcd"`, the same with coherent dropout, is `R(D x) + D x`.
        dropout: Rate of those masks.
        cell: `"gru"` or `"lstm"`.
        split_inputs: Whether the input's width is `num_paths` equal parts, one for each path,
            as with an embedding for each path. Otherwise every path reads all of it.
        return_sequences: Whether to return every step.
        seed: Seeds the masks.
        first_shortcut: Whether the first layer has a shortcut too, which carries the words
            themselves to the output. Without it, every structure starts with a plain layer.
        memory_bias: Where the bias of each gate that keeps the state starts. At 0 a state
            halves at every word, so the last one hardly knows how its question began.

    Call arguments:
        resets: `(..., time)`, true where the state starts afresh, so that one row can hold
            several sequences end to end.
        previous: For `(packs, lanes, time, width)` inputs that form a tree, in place of a mask
            and resets: `lane * time + step` of the word that each word follows, or -1.
        closing_steps: No word follows one in so many last steps, which saves their products.

    >>> words = keras.Input((None, 16))
    >>> MultiPathEncoder(16, depth=3, num_paths=4)(words).shape
    (None, 64)
    """

    def __init__(
        self,
        units: int,
        depth: int,
        num_paths: int,
        structure: str = "srgcd",
        dropout: float = 0.5,
        cell: str = "gru",
        split_inputs: bool = False,
        return_sequences: bool = False,
        seed: int | None = None,
        first_shortcut: bool = True,
        memory_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(units=units, depth=depth, num_paths=num_paths)
        check_option("structure", structure, tuple(_MASKS_PER_LAYER))
        check_option("cell", cell, tuple(CELLS))
        self.units, self.depth, self.num_paths = units, depth, num_paths
        self.structure, self.dropout, self.cell, self.seed = structure, dropout, cell, seed
        self.split_inputs, self.return_sequences = split_inputs, return_sequences
        self.first_shortcut, self.memory_bias = first_shortcut, memory_bias
        self.supports_masking = True

    def build(self, inputs_shape: Shape) -> None:
        width, left_over = divmod(inputs_shape[-1], self.num_paths if self.split_inputs else 1)
        if left_over or len(inputs_shape) < 3:
            raise ValueError(
                "The input must be (batch, time, width), and with `split_inputs` its width a "
                f"multiple of num_paths={self.num_paths}. Received: shape={inputs_shape}"
            )
        self.levels = [
            self.child(
                ParallelRecurrence,
                f"level_{level}",
                (None, None, None, self.units if level else width),
                units=self.units,
                num_paths=self.num_paths,
                cell=self.cell,
                memory_bias=self.memory_bias,
            )
            for level in range(self.depth)
        ]
        self.dropouts = [
            self.child(
                CoherentDropout,
                f"dropout_{site}",
                (),
                rate=self.dropout,
                seed=site_seed(self.seed, site),
            )
            for site in range(self.depth * _MASKS_PER_LAYER[self.structure])
        ]
        self.shortcut_kernel = None
        if self._has_shortcut(0) and width != self.units:
            shape = (self.num_paths, width, self.units)
            self.shortcut_kernel = path_kernel(self, "shortcut_kernel", shape)

    def call(
        self,
        inputs: Tensor,
        resets: Tensor | None = None,
        previous: Tensor | None = None,
        closing_steps: int = 1,
        mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        *leading, time, width = ops.shape(inputs)
        parts = self.num_paths if self.split_inputs else 1
        x = ops.reshape(inputs, (-1, time, parts, width // parts))
        mask, resets = (
            None if flags is None else ops.cast(ops.reshape(flags, (-1, time)), "int32")
            for flags in (mask, resets)
        )
        rows = ops.shape(x)[0]
        row = ops.arange(rows, dtype="int32")[:, None]
        if previous is None:
            step = _steps_before(ops.arange(time, dtype="int32") + 0 * row, mask, resets)
        else:
            lanes, place = leading[-1], ops.reshape(previous, (-1, time))
            step, row = ops.where(place < 0, -1, place % time), row - row % lanes + place // time
        previous = ops.transpose(ops.where(step < 0, -1, step * rows + row))
        x = ops.transpose(x, (2, 1, 0, 3))  # (paths or 1, time, batch, width)
        for level, recurrence in enumerate(self.levels):
            x, shortcut = self._branches(x, level, training)
            x = recurrence(x, previous, closing_steps=closing_steps)
            if level == 0 and self.shortcut_kernel is not None:
                shortcut = project_paths(shortcut, self.shortcut_kernel)
            if self._has_shortcut(level):
                x = x + shortcut
        x = ops.reshape(ops.transpose(x, (2, 1, 0, 3)), (-1, time, self.num_paths * self.units))
        if self.return_sequences:
            return ops.reshape(x, (*leading, time, x.shape[-1]))
        real = ops.ones_like(step) if mask is None else mask
        still_to_come = ops.flip(ops.cumsum(ops.flip(real, 1), 1), 1)
        is_last = ops.cast(ops.equal(real * still_to_come, 1), x.dtype)
        return ops.reshape(ops.sum(x * is_last[..., None], axis=1), (*leading, x.shape[-1]))

    def _has_shortcut(self, level: int) -> bool:
        return self.structure != "ssg" and (level > 0 or self.first_shortcut)

    def _branches(self, x: Tensor, level: int, training: bool) -> tuple[Tensor, Tensor]:
        """What the recurrent layer reads, and what its shortcut carries."""
        if self.structure == "srgcd":  # One mask, also for words that all paths share.
            return (self.dropouts[level](x, training=training),) * 2
        if self.structure == "srgd":
            x = ops.repeat(x, self.num_paths // x.shape[0], axis=0)
            first, second = self.dropouts[2 * level : 2 * level + 2]
            return first(x, training=training), second(x, training=training)
        return x, x

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        return previous_mask if self.return_sequences else None

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return (*inputs_shape[: -1 if self.return_sequences else -2], self.units * self.num_paths)


def _steps_before(steps: Tensor, real: Tensor | None, resets: Tensor | None) -> Tensor:
    """For `(rows, time)` steps, the last real step before each since a reset, or -1."""
    before = steps - 1
    if real is not None:
        real_steps = ops.sort(ops.where(real > 0, steps, ops.shape(steps)[1] - 1), axis=1)
        passed = ops.cumsum(real, axis=1) - real
        before = ops.where(passed > 0, ops.take_along_axis(real_steps, passed - 1, axis=1), -1)
    if resets is not None:
        sequence = ops.cumsum(resets, axis=1)
        is_same = ops.equal(ops.take_along_axis(sequence, before, axis=1), sequence)
        before = ops.where(is_same, before, -1)
    return before


@serializable
class ResidualGRUStack(MultiPathEncoder):
    """One stack of `depth` recurrent layers (Fig. 4): a `MultiPathEncoder` with one path.

    Reads `(batch, time, width)` with an optional Keras mask and returns the last real step,
    `units` wide.

    >>> words = keras.Input((None, 16))
    >>> ResidualGRUStack(16, depth=3, first_shortcut=False)(words).shape
    (None, 16)
    """

    def __init__(
        self,
        units: int,
        depth: int,
        structure: str = "srgcd",
        dropout: float = 0.5,
        cell: str = "gru",
        return_sequences: bool = False,
        seed: int | None = None,
        first_shortcut: bool = True,
        memory_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            units,
            depth,
            num_paths=1,
            structure=structure,
            dropout=dropout,
            cell=cell,
            return_sequences=return_sequences,
            seed=seed,
            first_shortcut=first_shortcut,
            memory_bias=memory_bias,
            **kwargs,
        )
