"""The examples and the manual's Python, run as they are written."""

import ast
import doctest
import json
import re
import runpy
import shutil
import sys

import keras
import pytest

import keras_vqa
from keras_vqa.settings import PRESETS
from tests.support import QUICK, ROOT, python

pytestmark = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="run once")


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        keras.utils.set_random_seed(0)
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def quick_presets(monkeypatch, encoder_folder):
    """The presets that the manual uses, with a tiny model and a backbone that needs no download."""
    changes = QUICK | {"backbone.name": str(encoder_folder), "backbone.resolution": 64}
    for preset in (PRESETS["default"], PRESETS["small"]):
        for key, value in (changes | {"validation_share": 0.25}).items():
            monkeypatch.setitem(preset.changes, key, value)


@pytest.mark.slow
def test_a_strangers_model_goes_from_files_to_a_saved_model(
    example, shapes, encoder_folder, tmp_path
):
    import tensorflow as tf

    assert len((ROOT / "examples" / "own_model.py").read_text().splitlines()) <= 25
    example("own_model.py", shapes / "questions.csv", shapes / "photos", tmp_path, encoder_folder)
    serve = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    photos = tf.constant([(shapes / "photos" / f"photo{n}.png").read_bytes() for n in (1, 2)])
    reply = serve(image=photos, question=tf.constant(["What colour is the square?"] * 2))
    assert reply["answers"].numpy()[:, 0].tolist() == [b"green", b"blue"]


@pytest.mark.slow
def test_the_fit_script_learns_and_exports(example, shapes, tmp_path):
    output = example("fit_script.py", shapes / "questions.csv", shapes / "features.h5", tmp_path, 6)
    assert max(map(float, re.findall(r"val_accuracy: ([\d.]+)", output))) > 0.7
    assert (tmp_path / "saved_model.pb").exists()


def test_the_classifier_learns(example):
    output = example("dropout_in_a_classifier.py")
    assert "siamese_joined" in output
    assert float(output.split()[-1]) > 0.85


@pytest.mark.slow
def test_the_tuner_script_picks_the_trial_that_scored_best(
    example, shapes, quick_presets, tmp_path
):
    output = example(
        "tuner_script.py", shapes / "questions.csv", shapes / "features.h5", tmp_path, 3
    )
    trials = [json.loads(file.read_text()) for file in tmp_path.glob("dropout/*/trial.json")]
    scores = {
        trial["hyperparameters"]["values"]["dropout.rate"]: trial["score"] for trial in trials
    }
    assert scores.keys() == {0.2, 0.5}
    assert scores[0.2] != scores[0.5]
    assert ast.literal_eval(output.rpartition("Best:")[2].strip()) == {
        "dropout.rate": max(scores, key=scores.get)
    }


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("README.md", "served/saved_model.pb"),
        ("docs/own-model.md", "looked.png"),
        ("docs/training.md", "run/scores.json"),
    ],
)
def test_a_pages_python_runs(shapes, quick_presets, tmp_path, monkeypatch, page, made):
    for name in ("questions.csv", "photos"):
        (tmp_path / name).symlink_to(shapes / name)
    (tmp_path / "photo.jpg").symlink_to(shapes / "photos" / "photo1.png")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, names)
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("name", keras_vqa.__all__)
def test_a_public_name_is_listed_and_documented_and_its_example_runs(name):
    public = getattr(keras_vqa, name)
    assert name in dir(keras_vqa)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{name}(")  # What a bare dataclass is given.
    scope = vars(sys.modules[public.__module__]) | {"keras_vqa": keras_vqa}
    for test in doctest.DocTestFinder().find(public, globs=scope):
        assert doctest.DocTestRunner().run(test).failed == 0


def test_a_clone_without_symbolic_links_imports_every_folder(tmp_path):
    for folder in ("keras_vqa", "layers", "training"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("layers", "training")
        )
    for link in ("layers", "training"):  # What git writes on Windows.
        (tmp_path / "keras_vqa" / link).write_text(f"../{link}")
    finding = (
        "from importlib.util import find_spec\n"
        "print(find_spec('keras_vqa.layers').origin, find_spec('keras_vqa.training').origin)"
    )
    found = python("-c", finding, cwd=tmp_path, environment={"PYTHONPATH": ""}).stdout.split()
    assert found == [str(tmp_path / name / "__init__.py") for name in ("layers", "training")]
