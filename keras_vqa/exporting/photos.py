"""`features.photos`, as a TensorFlow graph, for JPEG and PNG."""

from typing import Any

import tensorflow as tf

from keras_vqa.limits import MAX_PIXELS
from keras_vqa.photos import DECODING

Tensor = Any

_ORIENTATION_TAG = 0x0112
_START_OF_SCAN = 0xDA


def photo_pixels(content: Tensor, resolution: int, decoding: int = DECODING) -> Tensor:
    """One encoded photo to `(resolution, resolution, 3)` bytes."""
    is_jpeg = tf.strings.substr(content, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(content, 0, 4) == b"\x89PNG"
    with tf.control_dependencies(
        [tf.Assert(is_jpeg | is_png, ["`image` must be a JPEG or PNG file"])]
    ):
        image, exif = tf.cond(tf.identity(is_jpeg), lambda: _jpeg(content), lambda: _png(content))
    orientation = _orientation(exif)

    def is_one_of(*values: int) -> Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.int64))

    image = tf.cond(is_one_of(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    image = tf.cond(is_one_of(2, 3, 6, 7), lambda: image[:, ::-1], lambda: image)
    image = tf.cond(is_one_of(3, 4, 7, 8), lambda: image[::-1], lambda: image)
    # One axis at a time, each rounded, as in training. Rounding once moves scores by 0.03.
    for size in ((tf.shape(image)[0], resolution), (resolution, resolution)):
        image = _rounded(tf.image.resize(image, size, "bilinear", antialias=True))
    return image


def _rounded(image: Tensor) -> Tensor:
    return tf.saturate_cast(tf.floor(image + 0.5), tf.uint8)


def _bytes(content: Tensor, start: Any, count: Any) -> Tensor:
    """A slice that is cut short, rather than failing, past the end."""
    length = tf.cast(tf.strings.length(content), tf.int64)
    return tf.strings.substr(
        content, tf.minimum(tf.cast(start, tf.int64), length), tf.cast(count, tf.int64)
    )


def _number(content: Tensor, start: Any, size: int, little_endian: Any = False) -> Tensor:
    digits = tf.io.decode_raw(_bytes(content, start, size), tf.uint8, fixed_length=size)
    digits = tf.cast(tf.where(little_endian, digits, digits[::-1]), tf.int64)
    return tf.reduce_sum(digits * tf.constant([256**place for place in range(size)], tf.int64))


def _within_limit(content: Tensor, pixels: Tensor) -> Tensor:
    message = f"`image` has over {MAX_PIXELS:,} pixels"
    with tf.control_dependencies([tf.Assert((pixels > 0) & (pixels <= MAX_PIXELS), [message])]):
        return tf.identity(content)


def _jpeg(content: Tensor) -> tuple[Tensor, Tensor]:
    size = tf.io.extract_jpeg_shape(content, output_type=tf.int64)
    content = _within_limit(content, size[0] * size[1])
    image = tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE")

    def is_exif(at: Tensor) -> Tensor:
        return (_number(content, at, 2) == 0xFFE1) & (_bytes(content, at + 4, 6) == b"Exif\0\0")

    def goes_on(at: Tensor) -> Tensor:
        is_segment = _number(content, at, 1) == 0xFF
        return is_segment & (_number(content, at + 1, 1) != _START_OF_SCAN) & ~is_exif(at)

    (at,) = tf.while_loop(
        goes_on, lambda at: [at + 2 + _number(content, at + 2, 2)], [tf.constant(2, tf.int64)]
    )
    return image, tf.where(is_exif(at), _bytes(content, at + 10, 2**16), b"")


def _png(content: Tensor) -> tuple[Tensor, Tensor]:
    content = _within_limit(content, _number(content, 16, 4) * _number(content, 20, 4))
    image = tf.cast(tf.io.decode_png(content, channels=4), tf.float32)
    # Below 8 bits, the alpha that TensorFlow adds to an opaque image is nearly transparent.
    has_alpha = (_number(content, 25, 1) >= 4) | (_chunk(content, b"tRNS") != b"")
    opacity = tf.where(has_alpha, image[..., 3:] / 255, 1.0)
    return _rounded(image[..., :3] * opacity + 255 * (1 - opacity)), _chunk(content, b"eXIf")


def _chunk(content: Tensor, kind: bytes) -> Tensor:
    """The start of a PNG chunk's data; empty if there is none."""

    def goes_on(at: Tensor) -> Tensor:
        found = _bytes(content, at + 4, 4)
        return (found != kind) & (found != b"")

    (at,) = tf.while_loop(
        goes_on, lambda at: [at + 12 + _number(content, at, 4)], [tf.constant(8, tf.int64)]
    )
    return _bytes(content, at + 8, 2**16)


def _orientation(exif: Tensor) -> Tensor:
    """The orientation in a TIFF structure's first directory; 0 if it has none."""
    little = _bytes(exif, 0, 2) == b"II"
    directory = _number(exif, 4, 4, little)
    end = directory + 2 + 12 * _number(exif, directory, 2, little)
    (at,) = tf.while_loop(
        lambda at: (at < end) & (_number(exif, at, 2, little) != _ORIENTATION_TAG),
        lambda at: [at + 12],
        [directory + 2],
    )
    return tf.where(at < end, _number(exif, at + 8, 2, little), tf.constant(0, tf.int64))
