"""One layer of several GRUs or LSTMs that advance together.

The loop holds only what must be sequential. Input projections come before it, and the recurrent
kernel's gradient is one product after it: automatic differentiation would add to that gradient
at every step, and TensorFlow cannot differentiate such a loop under XLA.
"""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.layers.common import ConfiguredLayer, Shape, Tensor, project, serializable
from keras_vqa.layers.converting import is_converting


class _GRU:
    """Keras's gate order, with the reset gate applied after the product, as in cuDNN."""

    gates, states, memory_gate = 3, 1, 0

    @staticmethod
    def _gates(driven: Tensor, recurrent: Tensor) -> tuple[Tensor, ...]:
        both = 2 * driven.shape[-1] // 3
        # Two sigmoids as one tanh, which XLA vectorises on a CPU.
        update, reset = ops.split(
            0.5 + 0.5 * ops.tanh(0.5 * (driven + recurrent)[..., :both]), 2, -1
        )
        hn = recurrent[..., both:]
        return update, reset, ops.tanh(driven[..., both:] + reset * hn), hn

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

    gates, states, memory_gate = 4, 2, 1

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


class _Table:
    """Rows of a flat `(paths, time, batch)` table, where each path begins with a step of zeros.

    Tables are float32 at any precision: TensorFlow cannot scatter half floats on a GPU, and a
    shared word's gradient is a long sum.
    """

    def __init__(self, driven: Tensor, previous: Tensor) -> None:
        _, self.time, self._batch, _ = ops.shape(driven)
        self._paths = driven.shape[0]
        self._length = (self.time + 1) * self._batch
        self._first = ops.arange(self._paths, dtype="int32")[:, None] * self._length + self._batch
        self._previous = previous

    def at(self, time: Tensor) -> Tensor:
        return self._first + time * self._batch + ops.arange(self._batch, dtype="int32")

    def before(self, time: Tensor) -> Tensor:
        return self._first + self._previous[time]  # -1 lands in the step of zeros.

    def zeros(self, width: int) -> Tensor:
        return ops.zeros((self._paths * self._length, width), "float32")

    def steps(self, table: Tensor, stop: Any, start: int = 0) -> Tensor:
        """Some steps of a table, as `(paths, steps * batch, width)`."""
        whole = ops.reshape(table, (self._paths, self._length, table.shape[1]))
        return whole[:, (start + 1) * self._batch : (stop + 1) * self._batch]


def _read(table: Tensor, rows: Tensor) -> Tensor:
    return ops.take(table, rows, axis=0)


def _write(table: Tensor, rows: Tensor, values: Tensor, reduction: str | None = None) -> Tensor:
    flat = ops.reshape(values, (-1, table.shape[1]))
    return ops.scatter_update(table, ops.reshape(rows, (-1, 1)), flat, reduction)


def _run(
    cell: Any, driven: Tensor, kernel: Tensor, bias: Tensor, previous: Tensor, closing: int
) -> Tensor:
    """Outputs `(paths, time, batch, units)` for `(paths, time, batch, gates * units)` inputs.

    A word's state is multiplied by the kernel once, for all the words that follow it. No word
    follows those of the last `closing` steps, so they need no product.
    """
    _, units, gated = kernel.shape
    narrow = partial(ops.cast, dtype=driven.dtype)  # Products run at the layer's precision.
    widen = partial(ops.cast, dtype="float32")

    @ops.custom_gradient
    def run(driven: Tensor, kernel: Tensor, bias: Tensor, previous: Tensor) -> Any:
        table = _Table(driven, ops.cast(previous, "int32"))
        followed = table.time - closing

        def arguments(time: Tensor, products: Tensor, states: list[Tensor]) -> Any:
            before = table.before(time)
            return (
                widen(driven[:, time]),
                _read(products, before) + widen(bias),
                [_read(s, before) for s in states],
            )

        def advance(is_followed: bool, time: Tensor, tables: list[Tensor]) -> list[Tensor]:
            (products, *states), here = tables, table.at(time)
            new = cell.forward(*arguments(time, products, states))
            if is_followed:
                products = _write(products, here, widen(ops.matmul(narrow(new[0]), kernel)))
            return [products, *(_write(s, here, n) for s, n in zip(states, new, strict=True))]

        tables = [table.zeros(width) for width in (gated, *[units] * cell.states)]
        tables = ops.fori_loop(0, followed, partial(advance, True), tables)
        products, *states = ops.fori_loop(followed, table.time, partial(advance, False), tables)

        def gradient(upstream: Tensor) -> Any:
            transposed = ops.swapaxes(kernel, 1, 2)

            def retreat(is_followed: bool, back: Tensor, tables: list[Tensor]) -> list[Tensor]:
                time = table.time - 1 - back
                (d_driven, d_products, *d_states), here = tables, table.at(time)
                total = [_read(d, here) for d in d_states]
                total[0] = total[0] + widen(upstream[:, time])
                if is_followed:
                    from_followers = ops.matmul(narrow(_read(d_products, here)), transposed)
                    total[0] = total[0] + widen(from_followers)
                d_now, d_product, d_state = cell.backward(*arguments(time, products, states), total)
                earlier = zip((d_products, *d_states), (d_product, *d_state), strict=True)
                return [
                    _write(d_driven, here, d_now),
                    *(_write(sums, table.before(time), d, "add") for sums, d in earlier),
                ]

            tables = [table.zeros(width) for width in (gated, gated, *[units] * cell.states)]
            tables = ops.fori_loop(0, closing, partial(retreat, False), tables)
            d_driven, d_products, *_ = ops.fori_loop(
                closing, table.time, partial(retreat, True), tables
            )
            factors = (narrow(table.steps(x, followed)) for x in (states[0], d_products))
            return (
                ops.reshape(narrow(table.steps(d_driven, table.time)), ops.shape(driven)),
                ops.einsum("pnu,png->pug", *factors),
                narrow(ops.sum(table.steps(d_products, table.time, -1), axis=1, keepdims=True)),
                ops.zeros_like(previous),
            )

        outputs = narrow(table.steps(states[0], table.time))
        return ops.reshape(outputs, (*ops.shape(driven)[:3], units)), gradient

    # A product, since TensorFlow would hand a bare variable to the custom gradient.
    return run(driven, 1 * kernel, 1 * bias, ops.cast(previous, "float32"))


@serializable
class ParallelRecurrence(ConfiguredLayer):
    """`num_paths` separate GRUs or LSTMs, with Keras's weights under a leading path axis.

    Reads `(paths or 1, time, batch, width)` and returns `(paths, time, batch, units)`.
    `previous`, `(time, batch)`, holds `step * batch + row` of the word that each word follows,
    or -1 for none. No word may follow one in the last `closing_steps` steps.
    """

    def __init__(
        self, units: int, num_paths: int, cell: str, memory_bias: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.num_paths, self.cell = units, num_paths, cell
        self.memory_bias = memory_bias

    def build(self, input_shape: Shape) -> None:
        gated = CELLS[self.cell].gates * self.units
        self.kernel = path_kernel(self, "kernel", (self.num_paths, input_shape[-1], gated))
        self.recurrent_kernel = path_kernel(
            self, "recurrent_kernel", (self.num_paths, self.units, gated)
        )
        start = np.zeros((self.num_paths, CELLS[self.cell].gates, self.units), "float32")
        start[:, CELLS[self.cell].memory_gate] = self.memory_bias
        self.bias = self.add_weight(
            shape=(self.num_paths, 1, gated),
            initializer=lambda shape, dtype: ops.convert_to_tensor(start.reshape(shape), dtype),
            name="bias",
        )
        self.recurrent_bias = self.add_weight(self.bias.shape, "zeros", name="recurrent_bias")

    def call(self, inputs: Tensor, previous: Tensor, closing_steps: int = 1) -> Tensor:
        if is_converting() and closing_steps > 1 and inputs.shape[2] is None:
            return self._without_padding(inputs, previous, closing_steps)
        driven = project_paths(inputs, self.kernel) + self.bias[:, None]
        return _run(
            CELLS[self.cell],
            driven,
            kernel=self.recurrent_kernel,
            bias=self.recurrent_bias,
            previous=previous,
            closing=closing_steps,
        )

    def _without_padding(self, inputs: Tensor, previous: Tensor, closing_steps: int) -> Tensor:
        """For a sequence in each row, in a runtime whose shapes may shrink as the rows end."""
        cell, (_, steps, batch, _) = CELLS[self.cell], ops.shape(inputs)

        def driven(time: Any, rows: Tensor) -> Tensor:
            return ops.matmul(ops.take(inputs[:, time], rows, axis=1), self.kernel) + self.bias

        def advance(time: Tensor, carried: Any) -> Any:
            rows, states, places, outputs = carried
            going = ops.nonzero(ops.take(previous[time], rows) >= 0)[0]
            rows, states = ops.take(rows, going), [ops.take(s, going, axis=1) for s in states]
            recurrent = ops.matmul(states[0], self.recurrent_kernel) + self.recurrent_bias
            states = cell.forward(driven(time, rows), recurrent, states)
            places = ops.concatenate([places, time * batch + rows])
            return rows, states, places, ops.concatenate([outputs, states[0]], axis=1)

        rows = ops.arange(batch, dtype="int32")
        first = cell.forward(driven(0, rows), self.recurrent_bias, [0.0] * cell.states)
        *_, places, outputs = ops.fori_loop(
            1, steps - closing_steps + 1, advance, (rows, first, rows, first[0])
        )
        table = ops.zeros((steps * batch, self.num_paths * self.units))
        table = _write(table, places, ops.swapaxes(outputs, 0, 1))
        return ops.transpose(
            ops.reshape(table, (steps, batch, self.num_paths, self.units)), (2, 0, 1, 3)
        )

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
