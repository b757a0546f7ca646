import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from keras_vqa import FeatureStore, InputError
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from tests.support import ROOT, normal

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
        file.attrs["format_version"] = 3
    for name, message in (
        ("cut", "not a whole"),
        ("new", "Upgrade"),
        ("foreign", "import-features"),
    ):
        with pytest.raises(InputError, match=message):
            FeatureStore(tmp_path / f"{name}.h5")


@pytest.mark.parametrize("layout", ["as written", "on Windows", "compressed"])
def test_threads_read_what_h5py_reads(tmp_path, monkeypatch, layout):
    wide = [
        ImageFeatures(normal(n, 700), normal(n, 4), normal(700, seed=n)) for n in range(90, 150)
    ]
    write_store(tmp_path / "a.h5", enumerate(wide), ENCODER).close()
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        regions, offsets = file["regions"][:], file["offsets"][:]
        assert file["regions"].id.get_num_chunks() > 30
        if layout == "compressed":
            del file["regions"]
            file.create_dataset("regions", data=regions, compression="lzf", chunks=(50, 700))
    if layout == "on Windows":
        monkeypatch.delattr(os, "preadv", raising=False)
    with FeatureStore(tmp_path / "a.h5") as store, ThreadPoolExecutor(4) as pool:
        read = list(pool.map(store.regions, range(60)))
    assert [len(each) for each in read] == np.diff(offsets).tolist()
    np.testing.assert_array_equal(np.vstack(read), regions)


def test_a_store_opens_beside_h5py_pickles_and_closes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = write_store("a.h5", [("x", image(2))], ENCODER)
    with h5py.File("a.h5") as file, FeatureStore("a.h5") as store:
        monkeypatch.chdir(ROOT)
        for each in (written, store, pickle.loads(pickle.dumps(store))):
            np.testing.assert_array_equal(each["x"].regions, file["regions"])
    with pytest.raises(ValueError, match="is closed"):
        store["x"]
    os.truncate(tmp_path / "a.h5", 100)
    with pytest.raises(InputError, match="cut short"):
        written["x"]


def test_content_keys_need_no_pooled_vector_and_no_new_store(tmp_path):
    def last_value(value):
        regions = np.ones((3, 6))
        regions[-1, -1] = value
        return ImageFeatures(regions, np.zeros((3, 4)), np.zeros(6))

    def keys():
        with FeatureStore(tmp_path / "a.h5") as store:
            return [store.content_key(name) for name in range(3)]

    write_store(tmp_path / "a.h5", enumerate(map(last_value, (2, 3, 2))), ENCODER)
    stored = first, other, copy = keys()
    assert first == copy != other
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["content_keys"]
    assert keys() == stored


def test_a_released_store_keeps_its_rule_and_its_fingerprint():
    store = FeatureStore(ROOT / "tests" / "format_1" / "features.h5")
    assert store.encoder.decoding == 1
    assert store.fingerprint(store.index.names)[:16] == "811edfbc78ba1501"


def test_a_store_replaces_only_its_own_kind(tmp_path):
    write_store(tmp_path / "a.h5", [("x", image(2))], EncoderId("mine"))
    write_store(tmp_path / "a.h5", [("y", image(2))], EncoderId("mine"))
    with pytest.raises(InputError, match="overwrite=True"):
        write_store(tmp_path / "a.h5", [("z", image(2))], ENCODER)
    assert "y" in FeatureStore(tmp_path / "a.h5")
    assert "z" in write_store(tmp_path / "a.h5", [("z", image(2))], ENCODER, overwrite=True)
