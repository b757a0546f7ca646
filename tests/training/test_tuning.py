import errno
import json
import os
import pickle
import re
import runpy
import socket
import subprocess
import sys
from functools import partial

import cloudpickle
import keras
import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.settings import PRESETS
from keras_vqa.training import prepare
from keras_vqa.training.job import Job
from keras_vqa.training.oracles import run_search
from keras_vqa.training.spaces import Range, checked_space, parse_space
from keras_vqa.training.tuning import DEFAULT_SPACE, VQAHyperModel, tune
from tests.support import QUICK, ROOT, simple_model

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")

CHANGES = QUICK | {"model.vision": "mean", "validation_share": 0.25, "epochs": 4}
SETTINGS = keras_vqa.preset("small").override(CHANGES)
RATES = {"optimizer.learning_rate": [0.0, 0.02]}


@pytest.fixture
def data(shapes):
    return prepare(shapes / "questions.csv", SETTINGS, features=shapes / "features.h5")


@pytest.fixture
def _no_children(monkeypatch):
    """Trials are pickled as for a child, but run here, where Keras has started."""

    def run_here(call):
        return pickle.loads(cloudpickle.dumps(pickle.loads(cloudpickle.dumps(call))()))

    monkeypatch.setattr("keras_vqa.training.tuning.run_in_child", run_here)


def own_model(preprocessor, hp, activation=None):
    return simple_model(preprocessor, activation, units=hp.Choice("units", [32]))


def test_spaces_are_typed_and_checked():
    space = parse_space({"dropout.rate": "0.1..0.5", "encoder.cell": "gru, lstm", "seed": "1,2"})
    assert checked_space(space, SETTINGS) == {
        "dropout.rate": Range(0.1, 0.5),
        "encoder.cell": ["gru", "lstm"],
        "seed": [1, 2],
    }
    checked_space(DEFAULT_SPACE, SETTINGS)
    for bad in ({"backbone.grid": [1, 2]}, {"epochs": Range(5, 2)}, {"nope": [1]}, {"seed": []}):
        with pytest.raises(InputError):
            checked_space(bad, SETTINGS)


def test_only_settings_that_the_model_reads_can_vary(data):
    assert VQAHyperModel(data, keras_vqa.preset("small")).space == DEFAULT_SPACE
    assert "model.fusion_units" not in VQAHyperModel(data, keras_vqa.preset("visual7w-conv")).space
    assert list(VQAHyperModel(data, SETTINGS, model=own_model).space) == list(RATES)
    for model in (None, own_model):
        with pytest.raises(InputError, match=r"`encoder\.cell` would do nothing"):
            VQAHyperModel(data, SETTINGS, {"encoder.cell": ["gru", "lstm"]}, model)
    VQAHyperModel(data, SETTINGS, {"encoder.cell": ["gru", "lstm"], "encoder.depth": [1, 0]})


@pytest.mark.usefixtures("_no_children")
@pytest.mark.parametrize("search", ["bayesian", "hyperband"])
def test_tune_finds_the_rate_that_learns_and_goes_on_without_retraining(
    data, tmp_path, monkeypatch, capsys, search
):
    again = partial(tune, data, SETTINGS, tmp_path, search=search, trials=2)
    best = again(RATES, model=own_model, verbose=0)
    assert capsys.readouterr() == ("", "")
    assert best["settings"] == {"optimizer.learning_rate": 0.02}
    assert best["interval"][0] < best["accuracy"] <= best["interval"][1]
    assert best.pop("hyperparameters")["units"] == 32
    saved = keras_vqa.Settings().override(json.loads((tmp_path / "best.json").read_text()))
    assert saved.optimizer == SETTINGS.optimizer
    monkeypatch.setattr(Job, "run", lambda *_, **__: 1 / 0)
    assert best.items() < again(RATES, model=own_model).items()
    # Another space or model is a new search, whose first failure stops it.
    edited = partial(own_model, activation="softmax")
    for space, model in (({"seed": [1, 2]}, own_model), (RATES, edited)):
        with pytest.raises(InputError, match=r"Trial 0+ .*failed: division by zero"):
            again(space, model=model)


def test_a_search_survives_a_second_process_a_full_disk_and_a_kill(tmp_path, monkeypatch):
    tried = []

    def search(trials, before_trial=lambda: None):
        def run_trial(trial):
            before_trial()
            tried.append(trial.hyperparameters["x"])
            return {"val_accuracy": tried[-1]}

        options = {"max_trials": trials, "seed": 1}
        declare = lambda hp: hp.Float("x", 0, 1)  # noqa: E731
        return run_search(tmp_path / "project", "random", options, declare, run_trial).score

    def intrude():
        with pytest.raises(InputError, match="Another process is searching"):
            search(1)

    assert search(1, intrude) == tried[0]
    # The disk fills at each write of a trial in turn. A kill there would leave the same files.
    for writes in range(5):
        outcomes = iter([None] * writes)

        def fsync(_, outcomes=outcomes):
            if next(outcomes, "full"):
                raise OSError(errno.ENOSPC, "No space")

        done = len(set(tried))
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"disk is full.*\.json"):
            patch.setattr(os, "fsync", fsync)
            search(9)
        assert search(done + 1) == max(tried)
        assert len(set(tried)) == done + 1
    assert tried.count(tried[0]) == 1
    assert {path.name for path in (tmp_path / "project").glob(".*")} <= {".lock"}


# keras-tuner's chief looks only every 20 seconds whether its workers have finished.
CHIEF = """
import time, keras_vqa.cli
sleep = time.sleep
time.sleep = lambda seconds: sleep(min(seconds, 1))
keras_vqa.cli.main()
"""


@pytest.mark.slow
def test_a_chief_and_two_workers(data, shapes, tmp_path, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
        monkeypatch.setenv("KERASTUNER_ORACLE_PORT", str(probe.getsockname()[1]))
    command = [sys.executable, "-c", CHIEF, "tune", shapes / "questions.csv", "--out", tmp_path]
    command += ["--features", shapes / "features.h5", "--trials=2"]
    command += [f"--set={key}={value}" for key, value in CHANGES.items()]
    command += ["--vary", "optimizer.learning_rate=0,0.02"]
    waiting = ["tuner0", "tuner1"]

    def next_worker():
        monkeypatch.setenv("KERASTUNER_TUNER_ID", waiting.pop(0))
        tune(data, SETTINGS, tmp_path, RATES, trials=2)

    def run_here(call):  # The second worker starts while the first is in its trial.
        if waiting:
            next_worker()
        return call()

    monkeypatch.setattr("keras_vqa.training.tuning.run_in_child", run_here)
    as_chief = os.environ | {"KERASTUNER_TUNER_ID": "chief"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=as_chief, cwd=ROOT) as chief:
        try:
            next_worker()
            printed, _ = chief.communicate(timeout=120)
        finally:
            chief.kill()
    assert re.findall(r"Trial (\d)", capsys.readouterr().err) == ["1", "0"]
    assert json.loads(printed)["settings"] == {"optimizer.learning_rate": 0.02}
    saved = keras_vqa.Settings().override(json.loads((tmp_path / "best.json").read_text()))
    assert saved == SETTINGS
    assert len(list(tmp_path.glob("random-*"))) == 1


@pytest.mark.usefixtures("_no_children")
@pytest.mark.slow
def test_a_script_tunes_a_model_of_its_own_and_exports_the_best(
    shapes, encoder_folder, tmp_path, monkeypatch, capsys
):
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Export needs TensorFlow")
    import tensorflow as tf

    for key, value in {"backbone.resolution": 32, "backbone.grid": 2, "epochs": 8}.items():
        monkeypatch.setitem(PRESETS["small"].changes, key, value)
    arguments = "", shapes / "questions.csv", shapes / "photos", tmp_path, encoder_folder
    monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
    runpy.run_path(str(ROOT / "examples" / "own_model_tuned.py"), run_name="__main__")
    said = capsys.readouterr().err
    assert said.count("with units=64") == said.count("with units=256") == 1
    reply = tf.saved_model.load(str(tmp_path / "served")).signatures["serving_default"](
        image=tf.constant([(shapes / "photos" / "photo1.png").read_bytes()]),
        question=tf.constant(["What colour is the square?"]),
    )
    assert reply["answers"][0, 0].numpy() == b"green"
