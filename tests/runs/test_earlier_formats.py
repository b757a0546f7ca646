"""Run folders of every family as earlier versions wrote them, with the answers that they gave."""

import json
import shutil

import pytest

import keras_vqa
from keras_vqa import InputError
from tests.support import ROOT, close

FOLDER = ROOT / "tests" / "format_1"
RECORDED = json.loads((FOLDER / "answers.json").read_text())


def ask(path, name):
    run = keras_vqa.load(path, compiled=False)
    return run.ask(
        "photo6", "What colour is the square?", RECORDED[name]["choices"], FOLDER / "features.h5"
    )


@pytest.mark.parametrize("name", RECORDED)
def test_a_run_gives_its_recorded_answers_and_attention(name):
    answer, expected = ask(FOLDER / name, name), RECORDED[name]
    assert dict(answer.answers) == pytest.approx(expected["answers"], abs=1e-4)
    if expected.get("attention"):
        close(answer.region_attention.ravel(), expected["attention"], 1e-4)
    assert (answer.region_attention is None) == (name == "blind")


@pytest.mark.parametrize(("name", "preset"), [("blind", None), ("bottom-up-enhanced",) * 2])
def test_a_run_goes_on_as_it_would_have(shapes, tmp_path, name, preset):
    out = shutil.copytree(FOLDER / name, tmp_path / "run")
    given = {"features": FOLDER / "features.h5", "out": out, "preset": preset}
    structure = {"encoder.depth": 2, "encoder.paths": 2} if preset else {}
    keras_vqa.train(shapes / "questions.csv", settings=structure, **given)  # It has finished.
    assert json.loads((out / "run.json").read_text())["format_version"] == 3
    assert dict(ask(out, name).answers) == pytest.approx(RECORDED[name]["answers"], abs=1e-4)
    run = keras_vqa.train(shapes / "questions.csv", settings=structure | {"epochs": 5}, **given)
    # Not exactly: Adam then squared each use of a word's gradient apart, and now squares their sum.
    assert run.folder.read_history()[4]["loss"] == pytest.approx(
        RECORDED[name]["loss_of_epoch_5"], rel=0.02
    )


def test_a_run_of_format_2_gives_its_recorded_answers():
    folder = ROOT / "tests" / "format_2"
    answer = ask(folder / "default", "default")
    expected = json.loads((folder / "answers.json").read_text())
    assert dict(answer.answers) == pytest.approx(expected, abs=1e-4)


def test_a_newer_format_is_refused(tmp_path):
    file = shutil.copytree(FOLDER / "default", tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 4}))
    with pytest.raises(InputError, match="Upgrade keras-vqa"):
        keras_vqa.load(file.parent)
