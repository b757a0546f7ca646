"""Fourier transforms along the last axis, as matrix products for converters that lack them."""

import math

import numpy as np
from keras import ops

from keras_vqa.layers.common import Tensor
from keras_vqa.layers.converting import is_converting

Complex = tuple[Tensor, Tensor]


def rfft(signal: Tensor, size: int) -> Complex:
    """A real signal's spectrum as `(real, imaginary)`: its first half, or for a converter all."""
    if is_converting():
        return _transform((signal, None), size, direction=-1)
    return ops.rfft(signal, fft_length=size)


def irfft(spectrum: Complex, size: int) -> Tensor:
    """The inverse of `rfft`."""
    if is_converting():
        return _transform(spectrum, size, direction=1)[0] / size
    return ops.irfft(spectrum, fft_length=size)


def _transform(signal: Complex, size: int, direction: int) -> Complex:
    """One step of Cooley and Tukey (1965): two small transforms in place of a `size`² matrix."""
    rows = next(n for n in range(math.isqrt(size), 0, -1) if size % n == 0)
    columns, shape = size // rows, (*ops.shape(signal[0])[:-1], size)

    def roots(first: int, second: int, period: int) -> Complex:
        angles = direction * 2 * np.pi / period * np.outer(range(first), range(second))
        return np.cos(angles).astype("float32"), np.sin(angles).astype("float32")

    def times(left: Complex, right: Complex, product: Tensor) -> Complex:
        (a, b), (c, d) = left, right
        if b is None:
            return product(a, c), product(a, d)
        return product(a, c) - product(b, d), product(a, d) + product(b, c)

    def turned(parts: Complex, first: int, second: int) -> Complex:
        a, b = (
            None if x is None else ops.swapaxes(ops.reshape(x, (-1, first, second)), 1, 2)
            for x in parts
        )
        return a, b

    signal = times(turned(signal, rows, columns), roots(rows, rows, rows), ops.matmul)
    signal = times(signal, roots(columns, rows, size), ops.multiply)
    signal = times(turned(signal, columns, rows), roots(columns, columns, columns), ops.matmul)
    real, imaginary = turned(signal, rows, columns)
    return ops.reshape(real, shape), ops.reshape(imaginary, shape)
