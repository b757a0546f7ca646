import h5py
import numpy as np
import pytest

from keras_vqa import FeatureStore, InputError
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.photos.index import ImageIndex
from tests.support import normal

ENCODER = EncoderId("test", 224, 7)


def image(count, seed=0):
    return ImageFeatures(
        normal(count, 6, seed=seed), normal(count, 4, seed=seed), normal(6, seed=seed)
    )


def test_images_come_back_whole_across_files_and_buffers(tmp_path):
    images = [(n, image(1 + 37 * n % 400, n)) for n in range(60)]
    write_store(tmp_path / "a.h5", images[:50], ENCODER)
    write_store(tmp_path / "b.h5", images[45:], ENCODER)
    store = FeatureStore(tmp_path / "a.h5", tmp_path / "b.h5")
    assert (len(store), store.width, store.encoder, 7 in store, 60 in store) == (
        60,
        6,
        ENCODER,
        True,
        False,
    )
    for name, expected in images:
        np.testing.assert_array_equal(store[name].regions, expected.regions.astype("float16"))
        np.testing.assert_array_equal(store[name].boxes, expected.boxes)
        np.testing.assert_array_equal(store[name].pooled, expected.pooled.astype("float16"))
    assert store.max_regions(["0", "2", "1"]) == 75


def test_a_failed_write_leaves_what_was_there(tmp_path):
    write_store(tmp_path / "a.h5", [("old", image(2))], ENCODER)
    with pytest.raises(InputError, match="given twice"):
        write_store(tmp_path / "a.h5", [("x", image(2))] * 2, ENCODER)
    assert FeatureStore(tmp_path / "a.h5").index.names == ["old"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not a store"):
        write_store(tmp_path / "notes.txt", [("x", image(2))], ENCODER)


def test_foreign_cut_newer_and_mixed_files_are_refused(tmp_path):
    write_store(tmp_path / "a.h5", [("x", image(2))], ENCODER)
    write_store(tmp_path / "b.h5", [("y", image(2))], EncoderId("other"))
    with pytest.raises(InputError, match="one backbone"):
        FeatureStore(tmp_path / "a.h5", tmp_path / "b.h5")
    content = (tmp_path / "a.h5").read_bytes()
    (tmp_path / "cut.h5").write_bytes(content[:-100])
    (tmp_path / "new.h5").write_bytes(content)
    with h5py.File(tmp_path / "new.h5", "r+") as file, h5py.File(tmp_path / "foreign.h5", "w"):
        file.attrs["format_version"] = 2
    for name, message in (
        ("cut", "not a whole"),
        ("new", "Upgrade"),
        ("foreign", "import-features"),
    ):
        with pytest.raises(InputError, match=message):
            FeatureStore(tmp_path / f"{name}.h5")


NAMES = [
    "image3.jpg",
    "a/cat.jpg",
    "b/cat.jpg",
    "dog.jpg",
    "dog.PNG",
    "x/COCO_val2014_000000000025.jpg",
    "007.jpg",
    "7.jpg",
    "v1.2.jpg",
]


@pytest.mark.parametrize(
    ("name", "position"),
    [
        ("image3", 0),
        ("IMAGE3.png", 0),
        (r"C:\photos\b\cat.jpg", 2),
        ("./a/cat", 1),
        ("dog.png", 4),
        (25, 5),
        ("007", 6),
        (7, 7),
        ("v1.2", 8),
    ],
)
def test_an_image_is_found_by_stem_path_or_number(name, position):
    assert ImageIndex(NAMES, "photos").position(name) == position


def test_missing_and_ambiguous_images_are_listed_together():
    with pytest.raises(InputError) as error:
        ImageIndex(NAMES, "photos").positions(
            ["cat.jpg", "dog", "c/cat.jpg", "3", "p/image3.jpg", "q/image3.jpg"]
        )
    lines = str(error.value).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == [
        "cat.jpg",
        "dog",
        "c/cat.jpg",
        "3",
        "q/image3.jpg and p/image3.jpg",
    ]
    assert "a/cat.jpg, b/cat.jpg" in lines[1]
