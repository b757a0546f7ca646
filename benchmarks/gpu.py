"""On a GPU: check results against the CPU, then time an epoch of VQA v2's size beside PyTorch.

python benchmarks/gpu.py [--questions FILE] [--scale N]

Needs JAX and PyTorch with CUDA, and 13 GB of disk; not TensorFlow. Without a GPU it runs on the
CPU, which shows only that it works: use a small scale.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

import jax
import keras
import numpy as np
from against_pytorch import CASES, compare
from workload import WIDTH, write_features, write_questions

import keras_vqa
from keras_vqa.batches.serving import serve
from keras_vqa.cli.printing import print_table
from keras_vqa.models.building import precision
from keras_vqa.training import prepare
from keras_vqa.training.devices import describe, precision_policy
from keras_vqa.training.job import Job


def logit_error(name, scratch):
    """Percent by which this device, at its default precision, differs from float32 on the CPU."""
    settings = keras_vqa.preset(name)
    *files, images = write_questions(scratch, 8)
    questions = keras_vqa.read_questions(*files)
    vocabulary = keras_vqa.Vocabulary.fit(questions, settings)
    batches = keras_vqa.Batches(
        questions, write_features(scratch / "check.h5", images), vocabulary, settings
    )
    inputs, _, weights = batches.batch(0)
    with keras.device("cpu"):
        reference = keras_vqa.build_model(settings, vocabulary, WIDTH)
        expected = reference.predict_on_batch(inputs)[weights > 0]
    with precision(precision_policy(settings)):
        model = keras_vqa.build_model(settings, vocabulary, WIDTH)
    model.set_weights(reference.get_weights())
    found = model.predict_on_batch(inputs)[weights > 0]
    return float(
        100 * np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean())
    )


def step_rate(scratch, source, steps):
    """Questions a second on one batch that is already on the device, as PyTorch's is."""
    settings = keras_vqa.preset("bottom-up-relu").override({"validation_share": 0})
    *files, images = write_questions(scratch, 8 * settings.batch_size, source=source)
    store = write_features(scratch / "step.h5", images)
    job = Job(prepare(keras_vqa.read_questions(*files), settings, features=store), settings)
    batch = jax.device_put(job.batches.batch(0))
    for _ in range(2):  # The first compiles.
        began = time.perf_counter()
        job.trainer.fit(serve(lambda _: batch, steps), shuffle=False, verbose=0)
    return steps * settings.batch_size / (time.perf_counter() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="share of 443,757 questions")
    parser.add_argument("--questions", help="a VQA question file to draw wording from")
    given = parser.parse_args()
    scale = given.scale * 443_757 / CASES["bottom-up-relu"][-1]
    print(describe(keras_vqa.Settings()), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        presets = dict.fromkeys(case[0] for case in CASES.values())
        print_table(
            [
                {"preset": name, "logit error %": logit_error(name, Path(scratch))}
                for name in presets
            ]
        )
        device = "cuda" if jax.default_backend() == "gpu" else "cpu"
        alone = step_rate(Path(scratch), given.questions, steps=300 if device == "cuda" else 1)
        print(f"The training step alone: {alone:,.0f} questions a second", flush=True)
        for row in compare("bottom-up-relu", scale, device, Path(scratch), given.questions):
            print_table([row])
