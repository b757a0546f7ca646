import io
import warnings

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from keras_vqa import InputError
from keras_vqa.photos import open_photo
from tests.photos import samples

GREYS = np.kron([[0, 85], [170, 255]], np.ones((8, 16))).astype("uint8")
UPRIGHT = Image.fromarray(GREYS)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return UPRIGHT.rotate(90, expand=True), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("grey.png", UPRIGHT, {}),
        ("palette.png", UPRIGHT.convert("P"), {}),
        (
            "ink.png",
            Image.merge(
                "LA", [UPRIGHT.point(lambda _: 0), UPRIGHT.point(lambda v: 255 - v)]
            ).convert("RGBA"),
            {},
        ),
        ("cmyk.jpg", UPRIGHT.convert("CMYK"), {"quality": 100}),
        ("deep.png", Image.fromarray(GREYS.astype("uint16") * 257), {}),
        ("deep.tiff", Image.fromarray(GREYS.astype("uint16") * 257), {}),
        ("photo.webp", UPRIGHT, {"lossless": True}),
        ("phone.JPG", *turned()),
        ("web.jfif", UPRIGHT, {"quality": 100}),
        ("web.avif", UPRIGHT, {"quality": 100}),
        ("phone.avif", turned()[0], turned()[1] | {"quality": 100}),
        ("misnamed.jpg", UPRIGHT, {"format": "PNG"}),
    ],
)
def test_a_photo_is_decoded_as_a_viewer_shows_it(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    np.testing.assert_allclose(
        open_photo(tmp_path / name), np.dstack([GREYS] * 3).astype(int), atol=2
    )


def test_an_iphones_photo_is_upright_and_pillow_is_left_as_it_was(tmp_path):
    image, options = turned()
    heif = pillow_heif.from_pillow(image.convert("RGB"))
    heif.save(tmp_path / "a.jpg", quality=-1, exif=options["exif"].tobytes())
    np.testing.assert_allclose(open_photo(tmp_path / "a.jpg"), np.dstack([GREYS] * 3), atol=2)
    assert ".heic" not in Image.registered_extensions()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("layout", ["grey", "grey and alpha", "RGB", "RGBA", "TIFF"])
def test_16_bit_files_are_scaled_by_the_bits_that_they_use(bits, layout):
    colours = np.dstack([GREYS] * 3 if "grey" in layout else [GREYS, 255 - GREYS, GREYS // 5])
    values = colours.astype(int) * (2**bits - 1) // 255
    values = values[..., :1] if "grey" in layout else values
    if layout in ("grey and alpha", "RGBA"):
        values = np.dstack([values, np.full(GREYS.shape, 65535)])
    content = samples.deep_tiff(values) if layout == "TIFF" else samples.deep_png(values)
    np.testing.assert_array_equal(open_photo(io.BytesIO(content)), colours)
    assert np.max(open_photo(io.BytesIO(content), decoding=1)) in (
        2 ** (bits - 8) - 1,
        2 ** (bits - 8),
    )


def shown(mode, colour, profile, decoding=2):
    content = samples.encoded(Image.new(mode, (4, 4), colour), "PNG", icc_profile=profile)
    return open_photo(io.BytesIO(content), decoding).getpixel((0, 0))


def test_a_colour_profile_is_followed_except_by_the_first_rule():
    p3, linear = samples.p3_profile(), samples.grey_profile(samples.LINEAR)
    # sRGB's pure red is (0.9175, 0.2003, 0.1386) in Display P3, and half the light is 188.
    assert shown("RGB", (234, 51, 35), p3) == pytest.approx((255, 0, 0), abs=3)
    assert shown("L", 128, linear) == pytest.approx((188,) * 3, abs=1)
    assert shown("LA", (128, 128), linear) == pytest.approx((221,) * 3, abs=1)
    assert shown("RGB", (234, 51, 35), p3, decoding=1) == (234, 51, 35)
    for useless in (b"damaged", p3[:200], linear):
        assert shown("RGB", (234, 51, 35), useless) == (234, 51, 35)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (samples.DICOM, "is a DICOM file, .* Convert it to PNG"),
        (b"%PDF-1.7\n", "is a PDF file"),
        (b"", "is not a JPEG, PNG, .*HEIC"),
        (b"\x89PNG\r\n\x1a\n", "is a damaged PNG file"),
        (samples.encoded(UPRIGHT, "PNG")[:-30], "cannot be read: .*truncated"),
        (samples.encoded(UPRIGHT, "AVIF")[:-30], "cannot be read|is a damaged AVIF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_as_what_it_is(tmp_path, content, message):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.jpg ({message})"):
        open_photo(tmp_path / "a.jpg")


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_too_many_pixels_are_refused_before_decoding(action):
    bomb = io.BytesIO(samples.png(12_000, 12_000, 8, 0, bytes(99)))
    with warnings.catch_warnings(action=action), pytest.raises(InputError, match="120,000,000 pix"):
        open_photo(bomb)
