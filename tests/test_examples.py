import re

import keras
import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="run once")


def test_the_fit_script_learns_and_exports(shapes, tmp_path):
    arguments = shapes / "questions.csv", shapes / "features.h5", tmp_path / "out", 6
    output = python(ROOT / "examples" / "fit_script.py", *arguments).stdout
    assert max(map(float, re.findall(r"val_accuracy: ([\d.]+)", output))) > 0.7
    assert (tmp_path / "out" / "saved_model.pb").exists()


def test_the_classifier_learns():
    output = python(ROOT / "examples" / "dropout_in_a_classifier.py").stdout
    assert "siamese_joined" in output
    assert float(output.split()[-1]) > 0.85


def test_the_tuner_script_finds_a_best_value(shapes, tmp_path):
    arguments = shapes / "questions.csv", shapes / "features.h5", tmp_path, 1
    output = python(ROOT / "examples" / "tuner_script.py", *arguments).stdout
    assert re.search(r"Best: \{'dropout.rate': 0\.[25]\}", output)


def test_the_readmes_python_runs(shapes, encoder_folder, tmp_path, monkeypatch):
    from keras_vqa.settings import PRESETS

    for name in ("questions.csv", "photos"):
        (tmp_path / name).symlink_to(shapes / name)
    (tmp_path / "photo.jpg").symlink_to(shapes / "photos" / "photo1.png")
    monkeypatch.chdir(tmp_path)
    for key, value in {
        "backbone.name": str(encoder_folder),
        "backbone.resolution": 64,
        "epochs": 1,
    }.items():
        monkeypatch.setitem(PRESETS["default"].changes, key, value)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(blocks) == 2
    for block in blocks:
        exec(block, {})
    assert (tmp_path / "served" / "saved_model.pb").exists()
