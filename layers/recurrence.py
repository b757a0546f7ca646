"""One layer of several GRUs or LSTMs that advance together.

The loop holds only what must be sequential. Input projections come before it, and the recurrent
kernel's gradient is one product after it: automatic differentiation would add to that gradient
at every step, and TensorFlow cannot differentiate `ops.scan` under XLA.
"""

from typing import Any

import keras
from keras import ops

from keras_vqa.layers.common import ConfiguredLayer, Shape, Tensor, project, serializable


class _GRU:
    """Keras's gate order, with the reset gate applied after the product, as in cuDNN."""

    gates, states = 3, 1

    @staticmethod
    def _gates(driven: Tensor, recurrent: Tensor) -> tuple[Tensor, ...]:
        (xz, xr, xn), (hz, hr, hn) = ops.split(driven, 3, -1), ops.split(recurrent, 3, -1)
        update, reset = ops.sigmoid(xz + hz), ops.sigmoid(xr + hr)
        return update, reset, ops.tanh(xn + reset * hn), hn

    @classmethod
    def forward(cls, driven: Tensor, recurrent: Tensor, state: list[Tensor]) -> list[Tensor]:
        update, _, candidate, _ = cls._gates(driven, recurrent)
        return [update * state[0] + (1 - update) * candidate]

    @classmethod
    def backward(
        cls, driven: Tensor, recurrent: Tensor, state: list[Tensor], upstream: list[Tensor]
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Gradients for the three arguments of `forward`."""
        update, reset, candidate, hn = cls._gates(driven, recurrent)
        dz = upstream[0] * (state[0] - candidate) * update * (1 - update)
        dn = upstream[0] * (1 - update) * (1 - candidate * candidate)
        dr = dn * hn * reset * (1 - reset)
        return (
            ops.concatenate([dz, dr, dn], -1),
            ops.concatenate([dz, dr, dn * reset], -1),
            [upstream[0] * update],
        )


class _LSTM:
    """Keras's gate order. The state is `[output, memory]`."""

    gates, states = 4, 2

    @staticmethod
    def _gates(driven: Tensor, recurrent: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        i, f, g, o = ops.split(driven + recurrent, 4, -1)
        i, f, g, o = ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)
        return i, f, g, o, f * memory + i * g

    @classmethod
    def forward(cls, driven: Tensor, recurrent: Tensor, state: list[Tensor]) -> list[Tensor]:
        *_, o, memory = cls._gates(driven, recurrent, state[1])
        return [o * ops.tanh(memory), memory]

    @classmethod
    def backward(
        cls, driven: Tensor, recurrent: Tensor, state: list[Tensor], upstream: list[Tensor]
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        i, f, g, o, memory = cls._gates(driven, recurrent, state[1])
        shown = ops.tanh(memory)
        dc = upstream[1] + upstream[0] * o * (1 - shown * shown)
        di, df = dc * g * i * (1 - i), dc * state[1] * f * (1 - f)
        dg, do = dc * i * (1 - g * g), upstream[0] * shown * o * (1 - o)
        gradient = ops.concatenate([di, df, dg, do], -1)
        return gradient, gradient, [ops.zeros_like(dc), dc * f]


CELLS: dict[str, Any] = {"gru": _GRU, "lstm": _LSTM}


def _path_major(steps: Tensor) -> Tensor:
    """`(time, paths, batch, width)` to `(paths, time * batch, width)`."""
    return ops.reshape(ops.swapaxes(steps, 0, 1), (steps.shape[1], -1, steps.shape[3]))


def _scan(step: Any, start: list[Tensor], sequences: Any, reverse: bool = False) -> Any:
    """`ops.scan`, which on TensorFlow takes only one sequence if their length is not static."""

    def at(carry: list[Tensor], time: Tensor) -> Any:
        return step(carry, keras.tree.map_structure(lambda x: x[time], sequences))

    return ops.scan(at, start, ops.arange(ops.shape(sequences[0])[0]), reverse=reverse)


def _run(cell: Any, driven: Tensor, kernel: Tensor, bias: Tensor, flags: Tensor) -> Tensor:
    """Outputs `(time, paths, batch, units)` for `(time, paths, batch, gates * units)` inputs.

    `flags` is `(time, 2, batch, 1)`: whether the state is kept from the step before, and
    whether the step is real.
    """

    @ops.custom_gradient
    def run(driven: Tensor, kernel: Tensor, bias: Tensor, flags: Tensor) -> Any:
        blank = ops.zeros_like(driven[0])
        start = [blank[..., : kernel.shape[1]]] * cell.states

        def advance(carry: list[Tensor], step: Any) -> Any:
            now, (keep, real) = step[0], ops.unstack(step[1], 2)
            state = [part * keep for part in carry[1:]]
            recurrent = ops.matmul(state[0], kernel) + bias
            new = cell.forward(now, recurrent, state)
            carry = [
                recurrent,
                *(real * n + (1 - real) * s for n, s in zip(new, state, strict=True)),
            ]
            return carry, carry

        _, (recurrents, *states) = _scan(advance, [blank, *start], (driven, flags))

        def gradient(*args: Any, upstream: Tensor = None) -> Any:
            upstream = args[0] if upstream is None else upstream  # Torch passes it by name.
            before = [
                ops.concatenate([first[None], part[:-1]]) * flags[:, :1]
                for first, part in zip(start, states, strict=True)
            ]
            transposed = ops.swapaxes(kernel, 1, 2)

            def retreat(carry: list[Tensor], step: Any) -> Any:
                now, recurrent, state, from_output, flag = step
                keep, real = ops.unstack(flag, 2)
                total = [carry[2] + from_output, *carry[3:]]
                d_driven, d_recurrent, d_state = cell.backward(
                    now, recurrent, state, [part * real for part in total]
                )
                d_state[0] = d_state[0] + ops.matmul(d_recurrent, transposed)
                earlier = [(d + (1 - real) * t) * keep for d, t in zip(d_state, total, strict=True)]
                carry = [d_driven, d_recurrent, *earlier]
                return carry, carry

            steps = (driven, recurrents, before, upstream, flags)
            _, (d_driven, d_recurrent, *_) = _scan(
                retreat, [blank, blank, *start], steps, reverse=True
            )
            d_kernel = ops.einsum("pnu,png->pug", _path_major(before[0]), _path_major(d_recurrent))
            d_bias = ops.sum(d_recurrent, axis=(0, 2))[:, None]
            return d_driven, d_kernel, d_bias, ops.zeros_like(flags)

        return states[0], gradient

    # A product, since TensorFlow would hand a bare variable to the custom gradient.
    return run(driven, 1 * kernel, 1 * bias, flags)


@serializable
class ParallelRecurrence(ConfiguredLayer):
    """`num_paths` separate GRUs or LSTMs, with Keras's weights under a leading path axis.

    Reads `(paths or 1, time, batch, width)` and returns `(paths, time, batch, units)`.
    """

    def __init__(self, units: int, num_paths: int, cell: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.num_paths, self.cell = units, num_paths, cell

    def build(self, input_shape: Shape) -> None:
        gated = CELLS[self.cell].gates * self.units
        self.kernel = path_kernel(self, "kernel", (self.num_paths, input_shape[-1], gated))
        self.recurrent_kernel = path_kernel(
            self, "recurrent_kernel", (self.num_paths, self.units, gated)
        )
        self.bias, self.recurrent_bias = (
            self.add_weight(shape=(self.num_paths, 1, gated), initializer="zeros", name=name)
            for name in ("bias", "recurrent_bias")
        )

    def call(self, inputs: Tensor, flags: Tensor) -> Tensor:
        driven = ops.swapaxes(project_paths(inputs, self.kernel) + self.bias[:, None], 0, 1)
        outputs = _run(CELLS[self.cell], driven, self.recurrent_kernel, self.recurrent_bias, flags)
        return ops.swapaxes(outputs, 0, 1)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return (self.num_paths, *inputs_shape[1:3], self.units)


def path_kernel(layer: keras.layers.Layer, name: str, shape: Shape) -> Any:
    """A `(paths, inputs, outputs)` weight. Keras's own initializers would count paths as inputs."""
    limit = shape[1] ** -0.5
    initializer = keras.initializers.RandomUniform(-limit, limit)
    return layer.add_weight(shape=shape, initializer=initializer, name=name)


def project_paths(inputs: Tensor, kernel: Tensor) -> Tensor:
    """`(paths or 1, time, batch, width)` times `(paths, width, units)`."""
    (paths, width, units), steps = kernel.shape, ops.shape(inputs)[1:3]
    if inputs.shape[0] == paths:
        flat = ops.matmul(ops.reshape(inputs, (paths, -1, width)), kernel)
        return ops.reshape(flat, (paths, *steps, units))
    side_by_side = ops.reshape(ops.swapaxes(kernel, 0, 1), (width, paths * units))
    shared = ops.reshape(project(inputs, side_by_side), (*steps, paths, units))
    return ops.transpose(shared, (2, 0, 1, 3))
