"""Each preset, small, from a table to a trained model and a SavedModel."""

import keras
import numpy as np
import pytest

import keras_vqa
from keras_vqa.settings import PRESETS
from keras_vqa.text import part_of_speech_tags
from keras_vqa.training.devices import Devices
from tests.support import table_for, tiny

COMPILED = ("bottom-up", "bottom-up-relu", "mcb", "mutan", "visual7w-conv-att-pos")
# The `blip_run` and `photo_run` fixtures train the first two. The others join parts that are
# trained here, and tests/models checks their gradients and their files.
COVERED = (
    "default",
    "small",
    "bottom-up-relu-enhanced",
    "mutan-enhanced",
    "visual7w-conv-pos",
    "visual7w-penultimate",
)
SLOW = ("bottom-up-relu", "mcb-enhanced", "mutan", "visual7w-conv", "visual7w-conv-att")
# Some also train in mixed precision, which must leave a float32 model behind.
PRECISION = {
    "bottom-up": "mixed_float16",
    "accurate": "mixed_bfloat16",
    "mcb": "mixed_bfloat16",
    "visual7w-conv-att-pos": "mixed_float16",
}


@pytest.mark.parametrize(
    "preset",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW))
        for name in PRESETS
        if name not in COVERED
    ],
)
def test_preset_learns_and_exports(shapes, tmp_path, monkeypatch, preset):
    # Compiling takes most of the time, so one preset of each family does it.
    monkeypatch.setattr(Devices, "jit_compile", preset in COMPILED)
    changes = tiny(preset) | {"epochs": 25, "precision": PRECISION.get(preset, "auto")}
    table, store = table_for(shapes, keras_vqa.preset(preset)), shapes / "features.h5"
    run = keras_vqa.train(
        table, features=store, out=tmp_path / "run", preset=preset, settings=changes
    )
    questions = keras_vqa.read_questions(table)
    assert {layer.compute_dtype for layer in run.model.layers if layer.weights} == {"float32"}
    is_fft_on_tensorflow = "mcb" in preset and keras.backend.backend() == "tensorflow"
    assert run.model.jit_compile != is_fft_on_tensorflow  # It would hang at full size.
    if keras.backend.backend() != "tensorflow":
        assert run.evaluate(questions, features=store)["accuracy"] > 70
        return
    import tensorflow as tf

    served = tf.saved_model.load(keras_vqa.export(run, tmp_path / "served")).signatures[
        "serving_default"
    ]
    images = [keras_vqa.FeatureStore(store)[q.image] for q in questions]
    given = {
        "question": [q.text for q in questions],
        "choices": [[*q.choices, "", ""][:4] for q in questions if q.choices],
        "tags": [" ".join(part_of_speech_tags(q.text)) for q in questions],
        "regions": np.array([image.regions for image in images], "float32"),
        "pooled": np.array([image.pooled for image in images], "float32"),
        "boxes": np.array([image.boxes for image in images]),
        "region_mask": np.ones((len(images), 4), bool),
    }
    answers = served(**{n: tf.constant(given[n]) for n in served.structured_input_signature[1]})[
        "answers"
    ]
    right = [
        best.decode() == q.answers[0]
        for best, q in zip(answers.numpy()[:, 0], questions, strict=True)
    ]
    assert np.mean(right) > 0.7  # Without the image, the best is 42%.
