"""Photos through a stand-in for a backbone, whose features are a photo's first pixel."""

import pickle
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import keras_vqa
from keras_vqa import FeatureStore, InputError
from keras_vqa.features import (
    EncoderId,
    ImageFeatures,
    PhotoFeatures,
    check_features,
    open_features,
    skip_missing,
    write_store,
)
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.settings import BackboneSettings
from tests.photos import samples

ENCODER = EncoderId.of_backbone("any", 32, 1)
BACKBONE = BackboneSettings("any", 32, 1)
RED, BLUE = [255, 0, 0], [0, 0, 255]


def first_pixels(pixels):
    return [ImageFeatures.of_grid(p[0, :1], p[0, 0]) for p in pixels.astype("float16")]


def stand_in(monkeypatch, encode):
    backbone = Mock(side_effect=encode, shape=(1, 3))
    monkeypatch.setattr("keras_vqa.backbones.images.ImageBackbone", lambda identity: backbone)


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The size of each batch that is encoded, with an empty cache."""
    sizes = []

    def encode(pixels):
        sizes.append(len(pixels))
        return first_pixels(pixels)

    stand_in(monkeypatch, encode)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return sizes


def paint(folder, **colours):
    folder.mkdir(exist_ok=True)
    for name, colour in colours.items():
        Image.new("RGB", (4, 4), colour).save(folder / f"{name}.png")
    return folder


@pytest.fixture
def folder(tmp_path):
    return paint(tmp_path / "photos", a="red", b="blue", unused="green")


def pooled(images, encoder=ENCODER, names=("a", "b")):
    return open_features(names, images, None, encoder)["a"].pooled.tolist()


def test_the_cache_follows_content_and_backbone_and_problems_come_together(folder, encoded):
    assert (pooled(folder), pooled(folder), encoded) == (RED, RED, [2])
    paint(folder, a="white")
    assert (pooled(folder), encoded) == ([255] * 3, [2, 1])
    assert (pooled(folder, replace(ENCODER, resolution=64)), encoded) == ([255] * 3, [2, 1, 2])
    (folder / "b.png").write_text("not a photo")
    with pytest.raises(
        InputError, match=r"(?s)2 image.*skip_m.*gone: not found.*b\.png is not a JP"
    ):
        pooled(folder, names=("a", "b", "gone"))


@pytest.mark.parametrize("kept", [0, 5, 60, -2])
def test_a_damaged_entry_is_encoded_again(folder, encoded, tmp_path, kept):
    pooled(folder)
    for entry in tmp_path.glob("cache/**/*.npy"):
        entry.write_bytes(entry.read_bytes()[:kept])
    assert (pooled(folder), pooled(folder), encoded) == (RED, RED, [2, 2])


def test_the_cache_can_be_deleted_while_another_process_reads_it(folder, encoded, tmp_path):
    features = pickle.loads(pickle.dumps(PhotoFeatures(folder, ENCODER, ["a", "b"])))
    shutil.rmtree(tmp_path / "cache")
    assert ([features[name].pooled.tolist() for name in "ab"], encoded) == ([RED, BLUE], [2, 2])


def test_a_cache_that_cannot_be_written_is_named_with_its_cure(folder, encoded, tmp_path):
    (tmp_path / "cache").touch()  # Unlike a read-only folder, this also stops the root user.
    with pytest.raises(InputError, match=r"cache.*cannot be written.*XDG_CACHE_HOME"):
        pooled(folder)
    assert encoded == []
    assert len(keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE)) == 3


def test_a_released_model_keeps_its_decoding_and_takes_a_new_store(encoded, tmp_path, capsys):
    folder, released = paint(tmp_path / "photos", b="blue"), EncoderId("any", 32, 1)
    (folder / "a.png").write_bytes(samples.deep_png(np.full((4, 4, 1), 4095)))
    assert [pooled(folder, each)[0] for each in (released, ENCODER, released)] == [16, 255, 16]
    store = keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE)
    assert (store["a"].pooled[0], store.encoder.decoding) == (255, 2)
    check_features(store, ENCODER, 3, model="run")
    assert "decoded" not in capsys.readouterr().err
    check_features(store, released, 3, model="run")
    assert "decoded by different versions" in capsys.readouterr().err
    with pytest.raises(InputError, match="run needs any at resolution 64"):
        check_features(store, replace(released, resolution=64), 3, model="run")


def test_extract_uses_the_cache_and_lists_what_it_leaves_out(folder, encoded, tmp_path, capsys):
    shutil.copy(folder / "a.png", folder / "a - Copy.png")
    (folder / "scan.dcm").write_bytes(samples.DICOM)
    names = ["a", "a - Copy", "b"]
    photos = PhotoFeatures(folder, ENCODER, names)
    store = keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE)
    assert (len(store), encoded) == (4, [2, 1])
    assert "scan.dcm (DICOM)" in capsys.readouterr().err
    keys = first, copy, other = [store.content_key(name) for name in names]
    assert first == copy != other
    assert keys == [photos.content_key(name) for name in names]


def test_a_photos_key_is_the_same_on_another_machine(folder, encoded, tmp_path, monkeypatch):
    here = PhotoFeatures(folder, ENCODER)
    backbone = lambda pixels: first_pixels(pixels * 0.999)  # noqa: E731
    stand_in(monkeypatch, backbone)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    Image.open(folder / "a.png").save(folder / "saved again.bmp")
    there = PhotoFeatures(folder, ENCODER)
    assert here["a"].pooled.tolist() != there["a"].pooled.tolist()
    assert here.content_key("a") == there.content_key("saved again") != there.content_key("b")


def test_extract_spares_imported_features(folder, encoded, tmp_path):
    image = ImageFeatures.of_grid(np.ones((1, 3)), np.ones(3))
    write_store(tmp_path / "f.h5", [("x", image)], EncoderId("mine"))
    with pytest.raises(InputError, match=r"imported features.*overwrite=True"):
        keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE)
    assert encoded == []
    assert len(keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE, overwrite=True)) == 3


def test_a_store_knows_the_folder_that_it_came_from(encoded, tmp_path):
    paths = [tmp_path / "train.h5", tmp_path / "test.h5"]
    for path, colour in zip(paths, ("red", "blue"), strict=True):
        keras_vqa.extract(paint(path.with_suffix(""), a=colour, same="white"), path, BACKBONE)
    assert "test/a.png" not in FeatureStore(paths[0])
    both = FeatureStore(*paths)
    assert [both[f"{split}/a.png"].pooled.tolist() for split in ("train", "test")] == [RED, BLUE]
    assert (len(both), "a" in both, "same" in both, "test/same" in both) == (3, False, True, True)


def test_photos_can_be_given_by_id(folder, encoded, tmp_path):
    files = {"a": folder / "b.png", "b": folder / "a.png"}
    assert pooled(files) == BLUE
    assert keras_vqa.extract(files, tmp_path / "f.h5", BACKBONE)["b"].pooled.tolist() == RED


def test_skip_missing_counts_and_lists_what_it_leaves_out(folder, encoded, tmp_path, capsys):
    (folder / "scan.dcm").write_bytes(samples.DICOM)
    names = ["a", "gone.png", "gone.png", "test/b.png", "scan.dcm"]
    questions = QuestionSet([Question(n, name, "What?") for n, name in enumerate(names)])
    kept = skip_missing(questions, folder)
    assert (kept.images, kept.skipped, encoded) == (["a", "scan.dcm"], 3, [])
    assert "3 of 5 questions, whose 2 image(s)" in (said := capsys.readouterr().err)
    assert "gone.png, test/b.png" in said
    keras_vqa.extract(folder, tmp_path / "f.h5", BACKBONE)
    assert skip_missing(kept, features=tmp_path / "f.h5").skipped == 4
    assert skip_missing(replace(questions, photos={"a": folder / "a.png"})).images == ["a"]
    with pytest.raises(InputError, match="none of the images"):
        skip_missing(questions, paint(tmp_path / "others", z="red"))


def test_an_interrupted_extraction_goes_on(shapes, encoded, tmp_path, monkeypatch):
    def encode(pixels):
        encoded.append(len(pixels))
        if len(encoded) == 3:
            raise KeyboardInterrupt
        return first_pixels(pixels)

    stand_in(monkeypatch, encode)
    arguments = shapes / "photos", tmp_path / "f.h5", BackboneSettings("any", 224)
    with pytest.raises(KeyboardInterrupt):
        keras_vqa.extract(*arguments)
    assert not (tmp_path / "f.h5").exists()
    assert len(keras_vqa.extract(*arguments)) == 32
    assert sum(encoded[3:]) == 24
