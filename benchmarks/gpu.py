"""On a GPU: check results against the CPU, then time an epoch of VQA v2's size beside PyTorch.

python benchmarks/gpu.py [--questions FILE] [--scale N]

Needs JAX and PyTorch with CUDA, and 13 GB of disk; not TensorFlow. Without a GPU it runs on the
CPU, which shows only that it works: use a small scale.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

import jax
import keras
import numpy as np
from against_pytorch import CASES, compare
from workload import WIDTH, write_features, write_questions

import keras_vqa
from keras_vqa.cli.printing import print_table
from keras_vqa.models.building import precision
from keras_vqa.training.devices import precision_policy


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="share of 443,757 questions")
    parser.add_argument("--questions", help="a VQA question file to draw wording from")
    given = parser.parse_args()
    scale = given.scale * 443_757 / CASES["bottom-up-relu"][-1]
    print("Device:", jax.devices()[0].device_kind)
    with tempfile.TemporaryDirectory() as scratch:
        presets = dict.fromkeys(case[0] for case in CASES.values())
        print_table(
            [
                {"preset": name, "logit error %": logit_error(name, Path(scratch))}
                for name in presets
            ]
        )
        device = "cuda" if jax.default_backend() == "gpu" else "cpu"
        print_table(list(compare("bottom-up-relu", scale, device, Path(scratch), given.questions)))
