"""Input past a limit is refused by name, in a process that could not hold it."""

import json
import sys
import zipfile

import h5py
import numpy as np
import pytest

from tests.photos.samples import png
from tests.support import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
import keras_vqa
from keras_vqa.photos import open_photo
try:
    {call}
except keras_vqa.InputError as error:
    print(error)
"""
IMPORT = "keras_vqa.import_features(sys.argv[1], 'out.h5')"
READ = "keras_vqa.read_questions(sys.argv[1])"


def photo(path):
    path.write_bytes(png(12_000, 12_000, 8, 6, bytes(99)))


def array(path):
    np.lib.format.open_memmap(path, "w+", "float32", (2048, 2**16))


def archive(path):
    array(path.with_suffix(".npy"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.write(path.with_suffix(".npy"), "x.npy")


def grids(path):
    with h5py.File(path, "w") as file:
        file["ids"] = [1]
        file.create_dataset("features", (1, 2048, 512, 512), "float32", chunks=True)


def line(path):
    with path.open("wb") as file:
        file.truncate(2**30)


def table(**cells):
    return lambda path: path.write_text(json.dumps([{"image": "a", "question": "Why?"} | cells]))


@pytest.mark.parametrize(
    ("name", "write", "call", "message"),
    [
        ("a.png", photo, "open_photo(sys.argv[1])", "over 120,000,000 pixels"),
        ("1.npy", array, IMPORT, "over 128 MB"),
        ("1.npz", archive, IMPORT, "over 128 MB"),
        ("f.h5", grids, IMPORT, "over 128 MB"),
        ("f.tsv", line, IMPORT, "line 1 is too long"),
        ("2.npy", lambda path: np.save(path, np.ones((65, 65, 8))), IMPORT, "at most 4,096"),
        ("q.json", table(question="why " * 10**6), READ, "over 10,000 characters"),
        ("c.json", table(choices=list(map(str, range(10**5)))), READ, "2 to 20 choices"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 7 else "",
)
def test_refused_within_400_mb(tmp_path, name, write, call, message):
    write(tmp_path / name)
    threads = {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves memory.
    result = python("-c", CAPPED.format(call=call), name, cwd=tmp_path, environment=threads)
    assert message in result.stdout
