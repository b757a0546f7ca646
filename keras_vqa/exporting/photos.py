"""`keras_vqa.photos.decoding`, as a TensorFlow graph, for JPEG and PNG."""

from typing import Any

import tensorflow as tf

from keras_vqa.exporting.binary import number, part
from keras_vqa.exporting.colour import in_srgb
from keras_vqa.limits import MAX_PIXELS
from keras_vqa.photos import DECODING
from keras_vqa.photos.depth import DEPTHS

Tensor = Any

_ORIENTATION_TAG = 0x0112
_START_OF_SCAN = 0xDA
_CHUNK_BYTES = 2**17  # Bounds what a profile can inflate to.


def open_photo(content: Tensor, decoding: int = DECODING) -> Tensor:
    """One encoded photo to `(height, width, 3)` bytes, by the rule `decoding`."""
    is_jpeg = tf.strings.substr(content, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(content, 0, 4) == b"\x89PNG"
    with tf.control_dependencies(
        [tf.Assert(is_jpeg | is_png, ["`image` must be a JPEG or PNG file"])]
    ):
        image, exif = tf.cond(
            tf.identity(is_jpeg), lambda: _jpeg(content, decoding), lambda: _png(content, decoding)
        )
    orientation = _orientation(exif)

    def is_one_of(*values: int) -> Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.int64))

    image = tf.cond(is_one_of(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    image = tf.cond(is_one_of(2, 3, 6, 7), lambda: image[:, ::-1], lambda: image)
    return tf.cond(is_one_of(3, 4, 7, 8), lambda: image[::-1], lambda: image)


def _rounded(image: Tensor) -> Tensor:
    return tf.saturate_cast(tf.floor(image + 0.5), tf.uint8)


def _within_limit(content: Tensor, pixels: Tensor) -> Tensor:
    message = f"`image` has over {MAX_PIXELS:,} pixels"
    with tf.control_dependencies([tf.Assert((pixels > 0) & (pixels <= MAX_PIXELS), [message])]):
        return tf.identity(content)


def _jpeg(content: Tensor, decoding: int) -> tuple[Tensor, Tensor]:
    size = tf.io.extract_jpeg_shape(content, output_type=tf.int64)
    content = _within_limit(content, size[0] * size[1])
    image = tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE")

    def goes_on(at: Tensor, *_: Tensor) -> Tensor:
        return (number(content, at, 1) == 0xFF) & (number(content, at + 1, 1) != _START_OF_SCAN)

    def read_segment(at: Tensor, exif: Tensor, profile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        marker, length = number(content, at, 2), number(content, at + 2, 2)
        data = part(content, at + 4, tf.maximum(length - 2, 0))
        is_exif = (marker == 0xFFE1) & (part(data, 0, 6) == b"Exif\0\0") & (exif == b"")
        is_profile = (marker == 0xFFE2) & (part(data, 0, 12) == b"ICC_PROFILE\0")
        return (
            at + 2 + length,
            tf.where(is_exif, part(data, 6, length), exif),
            tf.cond(is_profile, lambda: profile + part(data, 14, length), lambda: profile),
        )

    start = tf.constant(2, tf.int64), tf.constant(b""), tf.constant(b"")
    _, exif, profile = tf.while_loop(goes_on, read_segment, start)
    return in_srgb(image, profile, size[2]) if decoding > 1 else image, exif


def _png(content: Tensor, decoding: int) -> tuple[Tensor, Tensor]:
    content = _within_limit(content, number(content, 16, 4) * number(content, 20, 4))
    colour_type = number(content, 25, 1)
    is_deep = number(content, 24, 1) == 16
    pixels = tf.cond(
        is_deep,
        lambda: _deep_png(content, decoding, is_grey=colour_type == 0),
        lambda: tf.io.decode_png(content, channels=4),
    )
    image = pixels[..., :3]
    if decoding > 1:
        image = in_srgb(image, _png_profile(content), tf.where(colour_type % 4 == 0, 1, 3))
    # Below 8 bits, the alpha that TensorFlow adds to an opaque image is nearly transparent.
    has_alpha = (colour_type >= 4) | ((_chunk(content, b"tRNS") != b"") & ~is_deep)
    opacity = tf.where(has_alpha, tf.cast(pixels[..., 3:], tf.float32) / 255, 1.0)
    image = _rounded(tf.cast(image, tf.float32) * opacity + 255 * (1 - opacity))
    return image, _chunk(content, b"eXIf")


def _deep_png(content: Tensor, decoding: int, is_grey: Tensor) -> Tensor:
    """A 16-bit PNG's RGBA, in 8 bits."""
    pixels = tf.cast(tf.io.decode_png(content, channels=4, dtype=tf.uint16), tf.int32)
    colours = pixels[..., :3]
    if decoding > 1:
        ranges = tf.constant([2**depth for depth in DEPTHS])
        colours = colours * 256 // tf.reduce_min(ranges[ranges > tf.reduce_max(colours)])
    else:
        colours = tf.where(is_grey, (colours + 128) // 257, colours // 256)
    return tf.cast(tf.concat([colours, pixels[..., 3:] // 256], axis=-1), tf.uint8)


def _png_profile(content: Tensor) -> Tensor:
    chunk = _chunk(content, b"iCCP")  # A name, two zeros, and a zlib stream.
    name = tf.io.decode_raw(part(chunk, 0, 80), tf.uint8, fixed_length=80)
    stream = part(chunk, tf.argmax(tf.cast(name == 0, tf.int32)) + 2, _CHUNK_BYTES)
    header = number(stream, 0, 2)
    is_zlib = (header // 256 % 16 == 8) & (header % 31 == 0)
    return tf.cond(
        is_zlib, lambda: tf.io.decode_compressed(stream, "ZLIB"), lambda: tf.constant(b"")
    )


def _chunk(content: Tensor, kind: bytes) -> Tensor:
    """A PNG chunk's data, up to `_CHUNK_BYTES`; empty if there is none."""

    def goes_on(at: Tensor) -> Tensor:
        found = part(content, at + 4, 4)
        return (found != kind) & (found != b"")

    (at,) = tf.while_loop(
        goes_on, lambda at: [at + 12 + number(content, at, 4)], [tf.constant(8, tf.int64)]
    )
    return part(content, at + 8, tf.minimum(number(content, at, 4), _CHUNK_BYTES))


def _orientation(exif: Tensor) -> Tensor:
    """The orientation in a TIFF structure's first directory; 0 if it has none."""
    little = part(exif, 0, 2) == b"II"
    directory = number(exif, 4, 4, little)
    end = directory + 2 + 12 * number(exif, directory, 2, little)
    (at,) = tf.while_loop(
        lambda at: (at < end) & (number(exif, at, 2, little) != _ORIENTATION_TAG),
        lambda at: [at + 12],
        [directory + 2],
    )
    return tf.where(at < end, number(exif, at + 8, 2, little), tf.constant(0, tf.int64))
