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
        structure: From Fig. 4, with R a recurrent layer and D a mask: `"ssg"` is `R(x)`, `"srg"`
            is `R(x) + x`, `"srgd"` is `R(D1 x) + D2 x` and `"srgcd"` is `R(D x) + D x`.
        dropout: Rate of those masks.
        cell: `"gru"` or `"lstm"`.
        split_inputs: Whether the input's width is `num_paths` equal parts, one for each path,
            as with an embedding for each path. Otherwise every path reads all of it.
        return_sequences: Whether to return every step.
        seed: Seeds the masks.

    Call arguments:
        resets: `(..., time)`, true where the state starts afresh, so that one row can hold
            several sequences end to end.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(units=units, depth=depth, num_paths=num_paths)
        check_option("structure", structure, tuple(_MASKS_PER_LAYER))
        check_option("cell", cell, tuple(CELLS))
        self.units, self.depth, self.num_paths = units, depth, num_paths
        self.structure, self.dropout, self.cell, self.seed = structure, dropout, cell, seed
        self.split_inputs, self.return_sequences = split_inputs, return_sequences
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
                *(self.units, self.num_paths, self.cell),
            )
            for level in range(self.depth)
        ]
        self.dropouts = [
            self.child(
                CoherentDropout, f"dropout_{site}", (), self.dropout, site_seed(self.seed, site)
            )
            for site in range(self.depth * _MASKS_PER_LAYER[self.structure])
        ]
        self.shortcut_kernel = None
        if self.structure != "ssg" and width != self.units:
            shape = (self.num_paths, width, self.units)
            self.shortcut_kernel = path_kernel(self, "shortcut_kernel", shape)

    def call(
        self,
        inputs: Tensor,
        resets: Tensor | None = None,
        mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        *leading, time, width = ops.shape(inputs)
        parts = self.num_paths if self.split_inputs else 1
        x = ops.reshape(inputs, (-1, time, parts, width // parts))
        always = ops.ones_like(x[:, :, 0, 0])
        real = always if mask is None else ops.cast(ops.reshape(mask, (-1, time)), x.dtype)
        keep = always if resets is None else 1 - ops.cast(ops.reshape(resets, (-1, time)), x.dtype)
        flags = ops.transpose(ops.stack([keep, real]), (2, 0, 1))[..., None]
        x = ops.transpose(x, (2, 1, 0, 3))  # (paths or 1, time, batch, width)
        for level, recurrence in enumerate(self.levels):
            x, shortcut = self._branches(x, level, training)
            x = recurrence(x, flags)
            if level == 0 and self.shortcut_kernel is not None:
                shortcut = project_paths(shortcut, self.shortcut_kernel)
            if self.structure != "ssg":
                x = x + shortcut
        x = ops.reshape(ops.transpose(x, (2, 1, 0, 3)), (-1, time, self.num_paths * self.units))
        if self.return_sequences:
            return ops.reshape(x, (*leading, time, x.shape[-1]))
        still_to_come = ops.flip(ops.cumsum(ops.flip(ops.cast(real, "int32"), 1), 1), 1)
        is_last = real * ops.cast(ops.equal(still_to_come, 1), x.dtype)
        return ops.reshape(ops.sum(x * is_last[..., None], axis=1), (*leading, x.shape[-1]))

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


@serializable
class ResidualGRUStack(MultiPathEncoder):
    """One stack of `depth` recurrent layers (Fig. 4): a `MultiPathEncoder` with one path.

    Reads `(batch, time, width)` with an optional Keras mask and returns the last real step,
    `units` wide.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(
            units, depth, 1, structure, dropout, cell, False, return_sequences, seed, **kwargs
        )
