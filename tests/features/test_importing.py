import base64
import gzip
import pickle

import h5py
import numpy as np
import pytest

from keras_vqa import FeatureStore, InputError, import_features
from keras_vqa.features import check_features, importing
from keras_vqa.files import unfinished
from tests.support import close, normal

REGIONS = {9: normal(3, 16), 25: normal(5, 16)}
PIXELS = {n: np.abs(normal(len(r), 4)) * 50 for n, r in REGIONS.items()}
BOXES = {n: boxes / [200, 100, 200, 100] for n, boxes in PIXELS.items()}


def fields(n, wrap=bytes.decode):
    arrays = (wrap(base64.b64encode(a.astype("<f4").tobytes())) for a in (PIXELS[n], REGIONS[n]))
    return [str(n), "200", "100", str(len(REGIONS[n])), *arrays]


def tsv(rows, end="\n"):
    return "".join("\t".join(row) + end for row in rows).encode()


def check(store, boxes=True):
    assert len(store) == 2
    for n, regions in REGIONS.items():
        np.testing.assert_array_equal(store[n].regions, regions.astype("float16"))
        close(store[n].boxes, BOXES[n] * boxes)
        close(store[n].pooled, regions.mean(axis=0), 1e-3)


ROWS = [fields(n) for n in REGIONS]
DIALECTS = {
    "plain": tsv(ROWS),
    "windows": b"\xef\xbb\xbf" + tsv(ROWS, "\r\r\n"),
    "python 3": tsv(fields(n, repr) for n in REGIONS),
    "quoted, with a header": tsv(
        [["image_id", "image_w"], *([f'"{x}"' for x in row] for row in ROWS)]
    ),
    "lxmert": tsv(
        [f"COCO_val2014_{int(r[0]):012}", r[2], r[1], "x", "x", "x", "x", *r[3:]] for r in ROWS
    ),
    "gzip, with a repeat": gzip.compress(tsv(ROWS + ROWS[:1])),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_tsv_dialect(tmp_path, dialect):
    (tmp_path / "f.tsv.1").write_bytes(DIALECTS[dialect])
    check(import_features(tmp_path / "f.tsv.1", tmp_path / "f.h5"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda row: [*row[:5], row[5][:-3]],
        lambda row: [*row[:5], row[5][:-108]],
        lambda row: [*row[:5], "!" + row[5][1:]],
        lambda row: [*row[:5], base64.b64encode(np.full((5, 16), np.nan, "f").tobytes()).decode()],
        lambda row: [*row[:5], base64.b64encode(np.full((5, 16), 1e6, "f").tobytes()).decode()],
        lambda row: row[:4],
    ],
)
def test_a_damaged_row_is_named_or_skipped_and_never_zeroed(tmp_path, capsys, damage):
    (tmp_path / "f.tsv").write_bytes(tsv([ROWS[0], damage(ROWS[1]), ROWS[1]]))
    with pytest.raises(InputError, match=r"f\.tsv, line 2, image 25"):
        import_features(tmp_path / "f.tsv", tmp_path / "f.h5")
    assert not (tmp_path / "f.h5").exists()
    check(import_features(tmp_path / "f.tsv", tmp_path / "f.h5", skip_damaged=True))
    assert "line 2, image 25" in capsys.readouterr().err


def test_a_row_without_an_id_is_damaged(tmp_path):
    (tmp_path / "f.tsv").write_bytes(tsv([ROWS[0], ["", *ROWS[1][1:]]]))
    with pytest.raises(InputError, match=r"line 2.* no image id"):
        import_features(tmp_path / "f.tsv", tmp_path / "f.h5")


def test_ban_and_hengyuan_hu_files(tmp_path):
    with h5py.File(tmp_path / "train.hdf5", "w") as file:
        file["image_features"] = np.vstack([REGIONS[25], REGIONS[9]])
        file["spatial_features"] = np.pad(np.vstack([BOXES[25], BOXES[9]]), ((0, 0), (0, 2)))
        file["pos_boxes"] = [[0, 5], [5, 8]]
    (tmp_path / "train_imgid2idx.pkl").write_bytes(b"(dp1\nI9\nI1\nsI25\nI0\ns.")  # Python 2's.
    check(import_features(tmp_path / "train.hdf5", tmp_path / "ban.h5"))
    with h5py.File(tmp_path / "val36.hdf5", "w") as file:
        file["image_features"] = [0 * REGIONS[9], REGIONS[9]]
    (tmp_path / "val36_imgid2idx.pkl").write_bytes(pickle.dumps({4: 1, 5: 0}, 2))
    store = import_features(tmp_path / "val36.hdf5", tmp_path / "f.h5", skip_damaged=True)
    assert store.index.names == ["4"]
    close(store[4].regions, REGIONS[9], 1e-3)


def test_an_id_pickle_never_runs_code(tmp_path):
    with h5py.File(tmp_path / "val.hdf5", "w") as file:
        file["image_features"] = [REGIONS[9]]
    (tmp_path / "val_imgid2idx.pkl").write_bytes(f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode())
    with pytest.raises(InputError, match=r"asks to run os\.mkdir"):
        import_features(tmp_path / "val.hdf5", tmp_path / "f.h5")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_numpy_files_in_either_orientation(tmp_path, turn):
    for name in ("npz", "npy"):
        (tmp_path / name).mkdir()
    for n, regions in REGIONS.items():
        path = tmp_path / "npz" / f"COCO_val2014_{n:012}.jpg.npz"
        np.savez(
            path, x=turn(regions), bbox=PIXELS[n], image_w=200, image_h=100, info={"pickled": 1}
        )
        np.save(tmp_path / "npy" / f"{n}.npy", turn(regions))
    check(import_features(tmp_path / "npz", tmp_path / "a.h5"))
    check(import_features(tmp_path / "npy", tmp_path / "b.h5"), boxes=False)


def test_grids_become_regions_row_by_row(tmp_path):
    grid = normal(16, 2, 2)
    np.savez(tmp_path / "7.npz", x=grid)
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["features"], file["ids"] = [grid], [7]
    for source in ("7.npz", "grid.h5"):
        store = import_features(tmp_path / source, tmp_path / f"{source}.h5")
        close(store[7].regions[1], grid[:, 0, 1], 1e-3)
        assert (store[7].boxes[1].tolist(), store.encoder.name) == ([0.5, 0, 1, 0.5], "2x2-grid")


def interrupted_import(tmp_path, monkeypatch, rows):
    """Stop an import of `rows` at its second image, and return the ids loaded from then on."""
    loaded, load = [], importing.tsv._load

    def watched(line, width):
        loaded.append(int(line.split()[0]))
        if len(loaded) == 2:
            raise KeyboardInterrupt
        return load(line, width)

    monkeypatch.setattr(importing.parts, "PART_BYTES", 1)
    monkeypatch.setattr(importing.tsv, "_load", watched)
    (tmp_path / "f.tsv").write_bytes(tsv(rows))
    with pytest.raises(KeyboardInterrupt):
        import_features(tmp_path / "f.tsv", tmp_path / "f.h5")
    assert not (tmp_path / "f.h5").exists()
    return loaded


def test_an_interrupted_import_goes_on(tmp_path, monkeypatch):
    loaded = interrupted_import(tmp_path, monkeypatch, [*ROWS, ROWS[0]])
    check(import_features(tmp_path / "f.tsv", tmp_path / "f.h5"))
    assert loaded[2:] == [25, 9]  # The second 9 is known for a repeat.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.h5", "f.tsv"]


def test_an_import_starts_again_if_its_source_has_changed(tmp_path, monkeypatch):
    loaded = interrupted_import(tmp_path, monkeypatch, [["9", *ROWS[1][1:]], ROWS[1]])
    (tmp_path / "f.tsv").write_bytes(tsv(ROWS))
    check(import_features(tmp_path / "f.tsv", tmp_path / "f.h5"))
    assert loaded[2:] == [9, 25]


def test_two_processes_cannot_write_one_store(tmp_path):
    (tmp_path / "f.tsv").write_bytes(tsv(ROWS))
    with unfinished(tmp_path / "f.h5"), pytest.raises(InputError, match="Another process"):
        import_features(tmp_path / "f.tsv", tmp_path / "f.h5")


def test_an_import_spares_its_source_and_other_files(tmp_path):
    (tmp_path / "f.tsv").write_bytes(tsv(ROWS))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="one of the inputs"):
        import_features(tmp_path / "f.tsv", tmp_path / "f.tsv", overwrite=True)
    with pytest.raises(InputError, match="overwrite=True"):
        import_features(tmp_path / "f.tsv", tmp_path / "notes.txt")
    check(import_features(tmp_path / "f.tsv", tmp_path / "notes.txt", overwrite=True))


def detected(path, detector, count=20, shift=0.0, scale=1.0, **options):
    """Import features whose channels each have a level that comes with the detector."""
    random, source = np.random.default_rng(list(path.name.encode())), path.with_suffix(".hdf5")
    levels = normal(128, seed=detector) + shift * random.normal(size=128)
    with h5py.File(source, "w") as file:
        values = levels + random.normal(size=(count, 1, 128)) + random.normal(size=(count, 9, 128))
        file["features"], file["ids"] = scale * values.clip(0), np.arange(count)
    return import_features(source, path, **options)


def test_unnamed_features_of_another_detector_are_refused(tmp_path, capsys):
    trained = detected(tmp_path / "trainval.h5", detector=1)

    def said_of(store):
        check_features(store, trained.encoder, trained.width, trained.signature(), model="run")
        return capsys.readouterr().err

    assert said_of(detected(tmp_path / "test.h5", detector=1)) == ""
    assert said_of(detected(tmp_path / "one.h5", detector=1, count=1)) == ""
    assert said_of(FeatureStore(tmp_path / "trainval.h5", tmp_path / "test.h5")) == ""
    assert "another kind" in said_of(detected(tmp_path / "scans.h5", detector=1, shift=1.4))
    for name, changes in (("other", {"detector": 2}), ("scaled", {"detector": 1, "scale": 9})):
        with pytest.raises(InputError, match=r"run was trained on.*another detector.*'region'"):
            said_of(detected(tmp_path / f"{name}.h5", **changes))
    with pytest.raises(InputError, match="another detector"):
        FeatureStore(tmp_path / "trainval.h5", tmp_path / "other.h5")
    assert said_of(detected(tmp_path / "other.h5", detector=2, name="region")) == ""


def test_features_with_equal_means_are_told_apart_by_what_rises_together(tmp_path):
    def store(name, detector, causes=8):
        mixed = normal(20, 9, causes, seed=len(name)) @ normal(causes, 64, seed=detector)
        with h5py.File(tmp_path / "source.hdf5", "w") as file:
            file["features"] = mixed if detector else normal(20, 9, 64, seed=len(name))
            file["ids"] = np.arange(20)
        import_features(tmp_path / "source.hdf5", tmp_path / name)
        return tmp_path / name

    FeatureStore(store("a.h5", detector=1), store("same.h5", detector=1))
    FeatureStore(store("noise.h5", detector=0), store("more noise.h5", detector=0))
    with pytest.raises(InputError, match="another detector"):
        FeatureStore(tmp_path / "a.h5", store("other.h5", detector=2))
