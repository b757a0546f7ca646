"""Writing a SavedModel that needs TensorFlow alone."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vqa.answering import Run
from keras_vqa.exporting.checking import compare, make_probe
from keras_vqa.exporting.serving import ServingModule
from keras_vqa.outputs import EXPORT_MARK
from keras_vqa.text import part_of_speech_tags


def write_saved_model(run: Run, folder: Path, top: int) -> None:
    """Write it, load it again and check it."""
    module = ServingModule(run, top)
    setattr(module, EXPORT_MARK, tf.Module())
    signatures = {"serving_default": module.default, "features": module.from_features}
    tf.saved_model.save(module, str(folder), signatures)
    _check(tf.saved_model.load(str(folder)).signatures, run)


def _check(signatures: Any, run: Run) -> None:
    probe, symbols = make_probe(run), run.vocabulary.symbols
    choices, count = probe.choices * ("choices" in run.signature), len(probe.questions)
    given: dict[str, Any] = {"question": probe.questions, "choices": [choices] * count}
    if "tags" in run.signature:
        given["tags"] = [" ".join(part_of_speech_tags(q, symbols)) for q in probe.questions]
    for name, array in vars(probe.seen).items():
        given |= {} if array is None else {name: np.stack([array] * count, dtype="float32")}
    given["image"] = [probe.photo] * count
    given["region_mask"] = np.ones(given["regions"].shape[:2], bool)
    for name, signature in signatures.items():
        result = signature(
            **{n: tf.constant(given[n]) for n in signature.structured_input_signature[1]}
        )
        for question, answers, scores in zip(
            probe.questions, result["answers"].numpy(), result["scores"].numpy(), strict=True
        ):
            found = [(a.decode(), float(s)) for a, s in zip(answers, scores, strict=True)]
            compare(run, probe, question, choices, found, f"The export's `{name}`")
