"""An export's colour profiles and 16-bit files beside Python's."""

import io
from functools import cache

import numpy as np
import pytest
from PIL import Image

from keras_vqa.photos import photo_pixels
from tests.photos import samples

SIDE = 24
COLOURS = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 4), "uint8")
RGBA = Image.fromarray(COLOURS)
CURVES = [
    samples.SRGB_CURVE,
    samples.LINEAR,
    samples.sampled(563),  # Adobe RGB's gamma, in 256ths.
    samples.sampled(*(round(65535 * x**1.8) for x in np.linspace(0, 1, 32_760))),  # Two segments.
    samples.parametric(0, 1.8),
    samples.parametric(4, 2, 1, 0, 0.5, 0.5, 0, 0),
]


@cache
def graph(decoding):
    import tensorflow as tf

    from keras_vqa.exporting import photos, resizing

    return tf.function(
        lambda content: resizing.square_pixels(
            photos.open_photo(content, decoding), SIDE, "bilinear"
        ),
        input_signature=[tf.TensorSpec([], tf.string)],
        autograph=False,
    )


def difference(content, decoding):
    expected = photo_pixels(io.BytesIO(content), SIDE, decoding)
    return np.abs(graph(decoding)(content).numpy().astype(int) - expected)


@pytest.mark.parametrize("decoding", [1, 2])
def test_16_bit_files_are_scaled_alike(decoding):
    for bits in (8, 10, 12, 16):
        values = np.random.default_rng(bits).integers(0, 2**bits, (SIDE, SIDE, 4))
        values[..., 3] = COLOURS[..., 3].astype(int) * 257
        for channels in ([0], [0, 3], [0, 1, 2], [0, 1, 2, 3]):
            assert difference(samples.deep_png(values[..., channels]), decoding).max() == 0


@pytest.mark.parametrize("decoding", [1, 2])
def test_colour_profiles_are_applied_alike(decoding):
    p3, grey = samples.p3_profile(), samples.grey_profile(samples.sampled(460))
    files = [("RGB", "JPEG", samples.p3_profile(curve)) for curve in CURVES]
    files += [(mode, "PNG", p3) for mode in ("RGB", "RGBA", "P", "L")]
    files += [("L", "JPEG", grey), ("LA", "PNG", grey), ("RGB", "JPEG", grey)]
    files += [("RGB", "JPEG", useless) for useless in (b"damaged", p3[:200])]
    for number, (mode, kind, profile) in enumerate(files):
        content = samples.encoded(RGBA.convert(mode), kind, icc_profile=profile)
        found = difference(content, decoding)
        assert found.max() <= 1, number
        assert found.mean() < 0.1, number


@pytest.mark.parametrize("resampling", ["bilinear", "bicubic"])
def test_photos_are_resized_to_the_last_bit(resampling):
    from keras_vqa.exporting import resizing

    for shape in ((1, 1), (5, SIDE), (SIDE, 37), (333, 9), (96, 251)):
        pixels = np.random.default_rng(shape).integers(0, 256, (*shape, 3), "uint8")
        expected = photo_pixels(Image.fromarray(pixels), SIDE, resampling=resampling)
        np.testing.assert_array_equal(resizing.square_pixels(pixels, SIDE, resampling), expected)


def test_a_profile_that_the_graph_cannot_apply_is_refused():
    import tensorflow as tf

    table = samples.profile(b"CMYK", {b"A2B0": b"mft1"})
    content = samples.encoded(RGBA.convert("CMYK"), "JPEG", icc_profile=table)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Convert the photo to sRGB"):
        graph(2)(content)
    assert graph(1)(content).shape == (SIDE, SIDE, 3)
