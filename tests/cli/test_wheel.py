"""The commands as a user gets them. They share one process, so that Keras starts once."""

import base64
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import keras
import numpy as np
import pytest

import keras_vqa
from tests.support import QUICK, ROOT, python

pytestmark = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="run once")

DRIVER = """
import json, sys
from importlib.metadata import entry_points
import easy_vqa

for name, count in (("get_train_questions", 400), ("get_test_questions", 40)):
    few = [column[:count] for column in getattr(easy_vqa, name)()]
    setattr(easy_vqa, name, lambda few=few: few)
main = entry_points(group="console_scripts")["keras-vqa"].load()
for arguments in json.loads(sys.argv[1]):
    print("\\n$", arguments[0], flush=True)
    sys.argv = ["keras-vqa", *arguments]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, arguments
"""
LAYERS = """
import keras

@keras.saving.register_keras_serializable("my_layers")
class Twice(keras.layers.Layer):
    def call(self, x):
        return 2 * x
"""


def install_wheel(folder):
    source = folder / "source"
    for package in ("keras_vqa", "layers", "training"):
        shutil.copytree(ROOT / package, source / package, symlinks=True)
    for file in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(file, source)
    python("-c", "from setuptools import build_meta; build_meta.build_wheel('..')", cwd=source)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    return folder / "installed"


def save_run_with_a_layer_of_its_own(shapes, folder):
    (folder / "my_layers.py").write_text(LAYERS)
    namespace = {"__name__": "my_layers"}
    exec(LAYERS, namespace)
    given = shapes / "questions.csv"
    preprocessor = keras_vqa.Preprocessor.from_questions(given, features=shapes / "features.h5")
    inputs = preprocessor.inputs("pooled")
    scores = keras.layers.Dense(len(preprocessor.vocabulary.answers))(inputs["pooled"])
    keras_vqa.save(folder / "own", keras.Model(inputs, namespace["Twice"]()(scores)), preprocessor)


def test_the_commands_work_from_a_built_wheel(shapes, encoder_folder, tmp_path):
    installed = install_wheel(tmp_path)
    save_run_with_a_layer_of_its_own(shapes, tmp_path)
    (tmp_path / "arrays").mkdir()
    for name, image in keras_vqa.FeatureStore(shapes / "features.h5").items():
        np.save(tmp_path / "arrays" / name.replace(".png", ".npy"), image.regions)
    table = str(shapes / "questions.csv")
    small = {"backbone.name": encoder_folder, "backbone.resolution": 32, "epochs": 1}
    quick = QUICK | {"model.vision": "mean", "validation_share": 0.25, "epochs": 4}
    commands = [
        ["demo", *(f"--set={key}={value}" for key, value in small.items())],
        ["import-features", "arrays", "--out=imported.h5", "--width=12"],
        [
            *("ablate", table, "--features=imported.h5", "--out=study", "--seeds=1", "--jobs=2"),
            *(
                "--vary=optimizer.learning_rate=0.02",
                *(f"--set={k}={v}" for k, v in quick.items()),
            ),
        ],
        ["export", "own", "--out=served", "--import=my_layers"],
        ["report", "own", table, f"--features={shapes / 'features.h5'}", "--import=my_layers"],
        ["serve", "demo-run", "--port=0"],
    ]
    with (
        (tmp_path / "stdout").open("w") as stdout,
        subprocess.Popen(
            [sys.executable, "-P", "-c", DRIVER, json.dumps(commands)],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(installed)},
        ) as process,
    ):
        said = ""
        try:
            while not (url := re.search(r"http://127\.0\.0\.1:\d+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            photo = base64.b64encode((shapes / "photos" / "photo0.png").read_bytes()).decode()
            with httpx.Client(base_url=url[0], timeout=60, trust_env=False) as client:
                assert "Ask about a photo" in client.get("/").text
                body = {"image": photo, "question": "What colour is the shape?"}
                reply = client.post("/ask", json=body).json()
        finally:
            process.send_signal(signal.SIGINT)
        said += process.stderr.read()
    assert process.returncode == 130
    assert not re.search(r"Traceback|WARNING|^[IWE]\d{4} ", said, re.MULTILINE), said
    assert reply["sure"] is False
    assert '"colour"' in reply["warnings"][0]

    parts = (tmp_path / "stdout").read_text().split("\n$ ")[1:]
    printed = dict(part.split("\n", 1) for part in parts)
    assert re.match(r"Test accuracy: [\d.]+% \(95% interval .*\) on 40 questions", printed["demo"])
    assert (tmp_path / "demo-run" / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert "trained on none of these" in (tmp_path / "demo-run" / "report.html").read_text()
    assert printed["import-features"].startswith("imported.h5: 32 images, 12 wide")
    (learning,), epochs = (
        list(csv.DictReader((tmp_path / "study" / name).read_text("utf-8-sig").splitlines()))
        for name in ("table.csv", "curves.csv")
    )
    assert float(epochs[-1]["loss"]) < 0.9 * float(epochs[0]["loss"])
    assert f"{float(learning['accuracy']):.2f}" in printed["ablate"].splitlines()[1]
    for folder in ("served", "demo-run/saved_model"):
        assert (tmp_path / folder / "saved_model.pb").exists()
    assert "96 questions on 32 photos" in (tmp_path / printed["report"].strip()).read_text()
