"""Pillow's resizing as a TensorFlow graph, to the last bit.

`tf.image.resize` rounds a few values the other way, which is enough to move BLIP's confidences.
"""

from typing import Any

import tensorflow as tf

Tensor = Any

_FRACTION_BITS = 22  # Of Pillow's whole-number weights.


def _linear(x: Tensor) -> Tensor:
    return tf.maximum(1 - x, 0)


def _cubic(x: Tensor) -> Tensor:
    """Keys (1981), with a = -0.5."""
    far = tf.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
    return tf.where(x < 1, (1.5 * x - 2.5) * x * x + 1, far)


_FILTERS = {"bilinear": (_linear, 1), "bicubic": (_cubic, 2)}  # Each with its reach.


def square_pixels(image: Tensor, resolution: int, resampling: str) -> Tensor:
    """`(height, width, 3)` bytes to `(resolution, resolution, 3)`, the width first."""
    for _ in range(2):
        image = _resized_rows(tf.transpose(image, (1, 0, 2)), resolution, resampling)
    return tf.ensure_shape(image, (resolution, resolution, 3))


def _resized_rows(image: Tensor, size: int, resampling: str) -> Tensor:
    (weigh, reach), length = _FILTERS[resampling], tf.shape(image)[0]
    scale = tf.cast(length, tf.float64) / size
    stretch = tf.maximum(scale, 1)
    centres = (tf.range(size, dtype=tf.float64) + 0.5) * scale
    first = tf.maximum(tf.floor(centres - reach * stretch + 0.5), 0)
    taps = first + tf.range(2 * tf.math.ceil(reach * stretch) + 1)[:, None]  # (taps, size)
    rows = tf.cast(taps, tf.int32)
    weights = tf.where(rows < length, weigh(tf.abs((taps - centres + 0.5) * (1 / stretch))), 0)
    weights = weights / tf.reduce_sum(weights, axis=0) * 2**_FRACTION_BITS
    whole = tf.cast(weights + 0.5 * tf.sign(weights), tf.int32)

    def add_tap(tap: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        values = tf.cast(tf.gather(image, tf.minimum(rows[tap], length - 1)), tf.int32)
        return tap + 1, sums + values * whole[tap, :, None, None]

    _, sums = tf.while_loop(
        lambda tap, _: tap < tf.shape(rows)[0],
        add_tap,
        (0, tf.fill((size, tf.shape(image)[1], 3), 2 ** (_FRACTION_BITS - 1))),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None, None])),
        parallel_iterations=1,
    )
    return tf.saturate_cast(tf.bitwise.right_shift(sums, _FRACTION_BITS), tf.uint8)
