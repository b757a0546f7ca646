"""A run in, a SavedModel that needs TensorFlow alone out."""

import io
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_vqa.answering import Run
from keras_vqa.errors import InputError
from keras_vqa.features import ImageFeatures
from keras_vqa.files import PathLike, drafting, remove
from keras_vqa.text import part_of_speech_tags

__all__ = ["export"]

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
_TOLERANCE = 0.01


def export(run: Run | PathLike, out: PathLike, top: int = 5) -> Path:
    """Write a SavedModel, and check it against the run before it takes the name `out`.

    Args:
        top: Number of answers that an open-ended model returns.
    """
    if keras.backend.backend() != "tensorflow":
        raise InputError("Export needs TensorFlow. Run it with KERAS_BACKEND=tensorflow.")
    import tensorflow as tf

    from keras_vqa.exporting.graph import ServingModule

    run, out = run if isinstance(run, Run) else Run(run, compiled=False), Path(out)
    if out.is_file() or (out.exists() and {p.name for p in out.iterdir()} - _SAVED_MODEL_FILES):
        raise InputError(f"{out} holds other files. Choose a new or empty folder.")
    module = ServingModule(run, top)
    with drafting(out) as draft:
        signatures = {"serving_default": module.default, "features": module.from_features}
        tf.saved_model.save(module, str(draft), signatures)
        _check(tf.saved_model.load(str(draft)).signatures, run)
        # Not named as a draft, which would be swept away: it may be the only model.
        earlier = draft.with_name(draft.name.replace(".partial", ".earlier"))
        if out.exists():
            out.rename(earlier)
        draft.rename(out)
    remove(earlier)
    return out


def _check(signatures: Any, run: Run) -> None:
    """Ask the export and the run the same made-up questions."""
    import tensorflow as tf

    random, words = np.random.default_rng(0), run.vocabulary.words[2:] or ["what"]
    questions = [" ".join(random.choice(words, length)) + "?" for length in (2, 7, 4)]
    choices = list(dict.fromkeys([*words[:3], "none of them"])) * run.settings.scores_choices
    given: dict[str, Any] = {
        "question": questions,
        "tags": [
            " ".join(part_of_speech_tags(q)) for q in questions if run.settings.model.tag_width
        ],
        "choices": [choices] * 3,
    }
    if run.description.encoder.is_imported:
        regions = random.random((4, run.description.feature_width), "float32")
        seen = ImageFeatures.of_grid(regions, regions.mean(axis=0))
    else:
        photo, side = io.BytesIO(), run.description.encoder.resolution
        colours = Image.fromarray(random.integers(0, 256, (4, 4, 3), "uint8"))
        colours.resize((side, side), Image.Resampling.NEAREST).save(photo, "PNG")
        seen, given["image"] = run.encode(photo), [photo.getvalue()] * 3
    given |= {name: np.stack([x] * 3, dtype="float32") for name, x in vars(seen).items()}
    given["region_mask"] = np.ones(given["regions"].shape[:2], bool)
    everything = max(1, len(run.vocabulary.answers))
    expected = [dict(run.ask(seen, q, choices, top=everything).answers) for q in questions]
    for name, signature in signatures.items():
        result = signature(
            **{n: tf.constant(given[n]) for n in signature.structured_input_signature[1]}
        )
        for scores, answers, found in zip(
            expected, result["answers"].numpy(), result["scores"].numpy(), strict=True
        ):
            wanted = [scores[answer.decode()] for answer in answers]
            if not np.allclose(
                [*found, found[0]], [*wanted, max(scores.values())], atol=_TOLERANCE
            ):
                raise RuntimeError(
                    f"The export's `{name}` gives {found} where the run gives {wanted}."
                )
