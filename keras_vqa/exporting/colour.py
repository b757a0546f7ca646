"""An ICC colour profile, read and applied in a TensorFlow graph.

Cameras, phones and screens write a tone curve and a primary for each channel, and that kind is
applied. A profile that is only a look-up table is refused, so as not to answer in other colours.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_vqa.exporting.binary import number, numbers, part

Tensor = Any

# sRGB's primaries in XYZ, as ICC profiles give them: adapted to a white of D50.
_SRGB_PRIMARIES = np.array(
    [[0.43604, 0.22248, 0.01392], [0.38511, 0.71690, 0.09707], [0.14305, 0.06061, 0.71391]]
)
_TAG_TABLE = 132
_LEVELS = 2**14  # Of linear light. A table of them is much quicker than a power for each pixel.


def in_srgb(image: Tensor, profile: Tensor, channels: Tensor) -> Tensor:
    """`(height, width, 3)` bytes, converted by a profile, which may be empty.

    Args:
        channels: How many the file has, without alpha. A profile for others is passed over.
    """
    space = tf.where(part(profile, 36, 4) == b"acsp", part(profile, 16, 4), b"")
    is_grey = (space == b"GRAY") & (channels == 1)
    applies = (space == b"RGB ") | is_grey | ((space == b"CMYK") & (channels == 4))
    return tf.cond(applies, lambda: _converted(image, profile, is_grey), lambda: image)


def _converted(image: Tensor, profile: Tensor, is_grey: Tensor) -> Tensor:
    count = tf.minimum(number(profile, _TAG_TABLE - 4, 4), 100)
    entries = _TAG_TABLE + 12 * tf.range(count)
    names = tf.strings.substr(profile + b" " * 1400, entries, 4 * tf.ones_like(entries))

    def tag(name: Any) -> Tensor:
        """The tag's data, and all after it; empty if there is none."""
        at = tf.reduce_max(tf.pad(tf.where(names == name, entries, 0), [[0, 1]]))
        return tf.where(at > 0, part(profile, number(profile, at + 4, 4), 2**18), b"")

    curves = tf.stack([tag(tf.where(is_grey, b"kTRC", f"{name}TRC")) for name in "rgb"])
    primaries = tf.stack([_fixed_point(tag(f"{name}XYZ"), 8, 3) for name in "rgb"])

    def convert() -> Tensor:
        tables = tf.map_fn(_tone_curve, curves, fn_output_signature=tf.float32)  # (3, 256)
        to_srgb = primaries @ np.linalg.inv(_SRGB_PRIMARIES).astype("float32")
        # What each value of each channel adds to the three of sRGB: (3, 256, 3).
        shares = tables[..., None] * tf.where(is_grey, tf.eye(3), to_srgb)[:, None] * _LEVELS
        channels = tf.unstack(tf.cast(image, tf.int32), 3, axis=-1)
        linear = tf.add_n([tf.gather(shares[at], values) for at, values in enumerate(channels)])
        levels = tf.cast(tf.clip_by_value(linear + 0.5, 0, _LEVELS), tf.int32)
        return tf.gather(_srgb_curve(), levels)

    has_curves = tf.reduce_all(curves != b"")
    message = "`image` has a colour profile that is a look-up table. Convert the photo to sRGB"
    with tf.control_dependencies([tf.Assert(has_curves | (tag(b"A2B0") == b""), [message])]):
        return tf.cond(tf.identity(has_curves), convert, lambda: image)


def _srgb_curve() -> np.ndarray:
    """The value that shows each level of linear light."""
    linear = np.linspace(0, 1, _LEVELS + 1)
    shown = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return np.round(255 * shown).astype("uint8")


def _tone_curve(tag: Tensor) -> Tensor:
    """The linear light of each of 256 values."""
    x = tf.linspace(0.0, 1.0, 256)

    def parametric() -> Tensor:
        g, a, b, c, d, e, f = tf.unstack(_fixed_point(tag, 12, 7))
        power = tf.maximum(a * x + b, 0.0) ** g
        lines = (tf.where(x >= d, power, c * x), tf.where(x >= d, power + e, c * x + f))
        return tf.stack([x**g, power, power + c, *lines])[tf.minimum(number(tag, 8, 2), 4)]

    def sampled() -> Tensor:
        count = tf.cast(tf.minimum(number(tag, 8, 4), 2**16), tf.int32)
        values = tf.cast(numbers(tag, 12, tf.maximum(count, 2), tf.uint16), tf.float32)
        places = x * tf.cast(tf.size(values) - 1, tf.float32)
        below = tf.minimum(tf.cast(places, tf.int32), tf.size(values) - 2)
        left, right = tf.gather(values, below), tf.gather(values, below + 1)
        between = (left + (right - left) * (places - tf.cast(below, tf.float32))) / 65535
        return tf.stack([x, x ** (values[0] / 256), between])[tf.minimum(count, 2)]

    return tf.cond(part(tag, 0, 4) == b"para", parametric, sampled)


def _fixed_point(content: Tensor, start: int, count: int) -> Tensor:
    values = tf.ensure_shape(numbers(content, start, count, tf.int32), [count])
    return tf.cast(values, tf.float32) / 2**16
