import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import keras_vqa
from keras_vqa import InputError
from keras_vqa.backbones import images as encoder
from keras_vqa.backbones.cache import backbone_cache
from keras_vqa.backbones.hub import pinned
from keras_vqa.features import EncoderId, PhotoFeatures
from keras_vqa.photos import open_photo, photo_pixels
from keras_vqa.settings import BackboneSettings
from tests.support import close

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
    ],
)
def test_a_photo_is_decoded_as_a_viewer_shows_it(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    np.testing.assert_allclose(
        open_photo(tmp_path / name), np.dstack([GREYS] * 3).astype(int), atol=2
    )


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    UPRIGHT.save(tmp_path / "bomb.png")
    content = bytearray((tmp_path / "bomb.png").read_bytes())
    content[16:24] = struct.pack(">II", 12_000, 12_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "bomb.png").write_bytes(content)
    with pytest.raises(InputError, match="over 120,000,000 pixels"):
        open_photo(tmp_path / "bomb.png")


def test_extract_stores_the_encoders_grid_with_its_boxes(shapes, encoder_folder, tmp_path):
    import keras_hub

    (tmp_path / "photos" / "inner").mkdir(parents=True)
    shutil.copy(shapes / "photos" / "photo5.png", tmp_path / "photos" / "inner" / "A.PNG")
    for stray in (".DS_Store", "._A.png", "notes.txt"):
        (tmp_path / "photos" / stray).write_text("no")
    store = keras_vqa.extract(
        tmp_path / "photos", tmp_path / "f.h5", BackboneSettings(str(encoder_folder), 64, 2)
    )
    assert store.index.names == ["inner/A.PNG"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.h5", "photos"]
    pixels = photo_pixels(shapes / "photos" / "photo5.png", 64)[None] / 64 - 1
    cells = np.asarray(keras_hub.models.Backbone.from_preset(str(encoder_folder))(pixels))[0]
    close(store["A"].regions, cells.reshape(2, 4, 2, 4, -1).mean(axis=(1, 3)).reshape(4, -1), 2e-3)
    close(store["A"].pooled, cells.mean(axis=(0, 1)), 2e-3)
    assert store["A"].boxes[1].tolist() == [0.5, 0, 1, 0.5]


def test_the_cache_follows_content_and_encoder_and_problems_come_together(
    shapes, tmp_path, monkeypatch
):
    encoded = []

    class Counting:
        def __init__(self, identity):
            pass

        def __call__(self, pixels):
            encoded.append(len(pixels))
            return [keras_vqa.features.ImageFeatures.of_grid(p[0, :1], p[0, 0]) for p in pixels]

    monkeypatch.setattr(encoder, "ImageBackbone", Counting)
    folder, first = tmp_path / "photos", EncoderId("a", 32)
    folder.mkdir()
    for name, colour in (("a", "red"), ("b", "blue"), ("unused", "green")):
        Image.new("RGB", (4, 4), colour).save(folder / f"{name}.png")

    def pooled(identity, names=("a", "b")):
        return PhotoFeatures(folder, identity, names, tmp_path / "cache")["a"].pooled.tolist()

    assert (pooled(first), pooled(first), encoded) == ([255, 0, 0], [255, 0, 0], [2])
    Image.new("RGB", (4, 4), "white").save(folder / "a.png")
    assert (pooled(first), encoded) == ([255] * 3, [2, 1])
    assert (pooled(EncoderId("a", 64)), encoded) == ([255] * 3, [2, 1, 2])
    (folder / "b.png").write_text("not a photo")
    with pytest.raises(InputError, match=r"(?s)2 image.*gone: not found.*b\.png is not a JPEG"):
        pooled(first, ("a", "b", "gone"))


def test_an_interrupted_extraction_goes_on(shapes, tmp_path, monkeypatch):
    calls = []

    def encode(pixels):
        calls.append(len(pixels))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [keras_vqa.features.ImageFeatures.of_grid(p[0, :1], p[0, 0]) for p in pixels]

    monkeypatch.setattr(encoder, "ImageBackbone", lambda identity: encode)
    arguments = shapes / "photos", tmp_path / "f.h5", BackboneSettings("any", 224)
    with pytest.raises(KeyboardInterrupt):
        keras_vqa.extract(*arguments)
    assert not (tmp_path / "f.h5").exists()
    assert len(keras_vqa.extract(*arguments)) == 32
    assert sum(calls[3:]) == 16


def test_a_local_encoder_is_known_by_its_content(encoder_folder, tmp_path):
    copy = shutil.copytree(encoder_folder, tmp_path / "copy")
    original, moved = (
        EncoderId.of_backbone(str(folder), 64, 2) for folder in (encoder_folder, copy)
    )
    assert original == moved
    (copy / "image_converter.json").write_text("{}")
    with pytest.raises(InputError, match="has changed"):
        encoder.ImageBackbone(moved)


def test_new_weights_under_an_old_hub_name_get_a_new_cache_and_identity(monkeypatch):
    def at(commit, name="dinov2-small"):
        def download(repo_id, filename, revision):
            return f"/snapshots/{commit}/{filename}"

        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        return pinned(EncoderId.of_backbone(name, 224, 4))

    old, new = at("a" * 40), at("b" * 40)
    assert backbone_cache(old) != backbone_cache(new)
    assert not old.matches(new)
    assert at("b" * 40, f"dinov2-small@{old.revision}") == old
    assert EncoderId.of_backbone("dinov2-small", 224, 4).matches(new)


@pytest.mark.download
def test_a_named_encoder_loads_from_the_hub(shapes):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("facebook/dinov2-small", "config.json")
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    pixels = np.stack([photo_pixels(shapes / "photos" / f"photo{n}.png", 56) for n in (0, 16, 14)])
    red, red_again, blue = encoder.ImageBackbone(EncoderId.of_backbone("dinov2-small", 56, 2))(
        pixels
    )
    assert red.regions.shape == (4, 384)
    distances = [
        np.linalg.norm((red.regions - x.regions).astype("float32")) for x in (red_again, blue)
    ]
    assert distances[0] < 0.7 * distances[1]
