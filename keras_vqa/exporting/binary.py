"""Reading a file's fields in a TensorFlow graph. Past its end there are zeros, and no failure."""

from typing import Any

import tensorflow as tf

Tensor = Any


def part(content: Tensor, start: Any, count: Any) -> Tensor:
    """`content[start : start + count]`."""
    length = tf.cast(tf.strings.length(content), tf.int64)
    return tf.strings.substr(
        content, tf.minimum(tf.cast(start, tf.int64), length), tf.cast(count, tf.int64)
    )


def number(content: Tensor, start: Any, size: int, little_endian: Any = False) -> Tensor:
    """An unsigned integer of `size` bytes."""
    digits = tf.io.decode_raw(part(content, start, size), tf.uint8, fixed_length=size)
    digits = tf.cast(tf.where(little_endian, digits, digits[::-1]), tf.int64)
    return tf.reduce_sum(digits * tf.constant([256**place for place in range(size)], tf.int64))


def numbers(content: Tensor, start: Any, count: Any, dtype: tf.DType) -> Tensor:
    """A row of big-endian integers."""
    size = count * dtype.size
    row = tf.io.decode_raw(
        part(content, start, size), dtype, little_endian=False, fixed_length=size
    )
    return tf.reshape(row, [-1])
