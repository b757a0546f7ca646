import csv
import errno
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from scipy import stats

import keras_vqa
from keras_vqa import InputError
from keras_vqa.training import ablation, prepare, tuning
from keras_vqa.training.comparison import margin_of_difference
from keras_vqa.training.job import Job
from keras_vqa.training.spaces import Range, checked_space, parse_space
from keras_vqa.training.studies import STUDIES
from tests.support import QUICK, python

CHANGES = QUICK | {"model.vision": "mean", "validation_share": 0.25}
SETTINGS = keras_vqa.preset().override(CHANGES)
RATES = {"optimizer.learning_rate": [0.0, 0.02]}


@pytest.fixture
def data(shapes):
    return prepare(shapes / "questions.csv", SETTINGS, features=shapes / "features.h5")


def test_spaces_are_typed_and_checked():
    space = parse_space({"dropout.rate": "0.1..0.5", "encoder.cell": "gru, lstm", "seed": "1,2"})
    assert checked_space(space, SETTINGS) == {
        "dropout.rate": Range(0.1, 0.5),
        "encoder.cell": ["gru", "lstm"],
        "seed": [1, 2],
    }
    checked_space(tuning.DEFAULT_SPACE, SETTINGS)
    for bad in ({"backbone.grid": [1, 2]}, {"epochs": Range(5, 2)}, {"nope": [1]}):
        with pytest.raises(InputError):
            checked_space(bad, SETTINGS)


@pytest.mark.parametrize("search", ["bayesian", "hyperband"])
def test_tune_finds_the_rate_that_learns_and_goes_on_without_retraining(
    data, tmp_path, monkeypatch, search
):
    settings = SETTINGS.override({"epochs": 4})
    best = tuning.tune(data, settings, tmp_path, RATES, search, trials=2)
    assert best["settings"] == {"optimizer.learning_rate": 0.02}
    assert (
        keras_vqa.Settings().override(json.loads((tmp_path / "best.json").read_text())) == settings
    )
    monkeypatch.setattr(Job, "run", lambda *_, **__: 1 / 0)
    assert tuning.tune(data, settings, tmp_path, RATES, search, trials=2) == best
    # Another space is a new search, whose first failure stops it.
    with pytest.raises(InputError, match=r"Trial 0+ .*failed: division by zero"):
        tuning.tune(data, settings, tmp_path, {"dropout.rate": [0.1, 0.2]}, search, trials=2)


def test_a_search_survives_a_second_process_and_a_full_disk(data, tmp_path):
    def search(after_run=None):
        return tuning.tune(data, SETTINGS, tmp_path, RATES, trials=1, after_run=after_run)

    def intrude():
        with pytest.raises(InputError, match="Another process is searching"):
            search()

    best = search(intrude)
    with (
        mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space")),
        pytest.raises(OSError, match=r"The disk is full.*trial\.json"),
    ):
        tuning.tune(data, SETTINGS, tmp_path, RATES, trials=2)
    assert search() == best


def test_a_chief_and_two_workers(shapes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        oracle = {
            "KERASTUNER_ORACLE_IP": "127.0.0.1",
            "KERASTUNER_ORACLE_PORT": str(probe.getsockname()[1]),
        }
    command = [
        "-m",
        "keras_vqa",
        "tune",
        shapes / "questions.csv",
        "--features",
        shapes / "features.h5",
        "--out",
        tmp_path,
    ]
    command += [f"--set={key}={value}" for key, value in CHANGES.items()]
    command += ["--vary", "optimizer.learning_rate=0,0.00001,0.02", "--trials", 3, "--epochs", 4]
    with ThreadPoolExecutor(3) as pool:
        chief, *workers = pool.map(
            lambda name: python(*command, environment=oracle | {"KERASTUNER_TUNER_ID": name}),
            ("chief", "tuner0", "tuner1"),
        )
    assert sum(worker.stderr.count("Trial ") for worker in workers) == 3
    assert json.loads(chief.stdout)["settings"] == {"optimizer.learning_rate": 0.02}
    assert json.loads((tmp_path / "best.json").read_text())["optimizer.learning_rate"] == 0.02


def test_ablate_tabulates_seeds_and_never_trains_a_run_twice(data, tmp_path, monkeypatch):
    variants = ablation.grid(RATES, SETTINGS)
    rows = ablation.ablate(data, SETTINGS, tmp_path, variants, seeds=[0, 1])
    runs = list(csv.DictReader((tmp_path / "runs.csv").read_text("utf-8-sig").splitlines()))
    a, b, c, d = (float(run["accuracy"]) for run in runs)
    assert rows[1]["difference"] == pytest.approx((c + d - a - b) / 2, abs=0.011)
    assert rows[1]["difference"] > 10
    assert rows[0]["sd"] == pytest.approx(abs(a - b) / 2**0.5, abs=0.011)
    assert {path.name for path in tmp_path.glob("*.*")} == {
        "table.csv",
        "runs.csv",
        "accuracy.png",
        "val_accuracy.png",
    }
    monkeypatch.setattr(ablation, "fit", None)
    assert ablation.ablate(data, SETTINGS, tmp_path, variants, seeds=[0, 1]) == rows
    test = data.train, data.features
    assert ablation.ablate(data, SETTINGS, tmp_path, variants, seeds=[0], test=test) != rows


def test_the_interval_is_welchs():
    first, second = [26.1, 27.3, 25.8], [24.0, 24.4, 24.1, 23.7]
    low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert margin_of_difference(first, second) == pytest.approx((high - low) / 2)


@pytest.mark.parametrize("name", STUDIES)
def test_each_variant_of_a_study_is_valid_and_different(name):
    study = STUDIES[name]
    plans = {
        ablation._apply(keras_vqa.preset(study.preset), changes)
        for changes in study.variants.values()
    }
    assert len(plans) == len(study.variants) > 1
