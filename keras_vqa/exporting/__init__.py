"""A run in, a SavedModel that needs TensorFlow alone out."""

import io
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_vqa.answering import Run
from keras_vqa.console import silenced
from keras_vqa.errors import InputError
from keras_vqa.features import ImageFeatures
from keras_vqa.files import PathLike, drafting, explaining_full_disk, move, remove
from keras_vqa.outputs import EXPORT_MARK, check_output
from keras_vqa.text import part_of_speech_tags

__all__ = ["export"]

_GRAPH = "saved_model.pb"
_TOLERANCE = 0.01


def export(
    run: Run | PathLike, out: PathLike, top: int = 5, *, overwrite: bool = False, verbose: int = 1
) -> Path:
    """Write a SavedModel, and check it against the run before it takes the name `out`.

    Args:
        run: A run or its folder. `keras_vqa.save` makes one of your own Keras model.
        top: Number of answers that an open-ended model returns.
        overwrite: Write into a folder that holds something other than an exported run. Only the
            SavedModel's own files are replaced.
        verbose: 0 prints nothing.

    Example:
        ```python
        keras_vqa.export("run", "models/vqa/1")
        ```
    """
    if keras.backend.backend() != "tensorflow":
        raise InputError("Export needs TensorFlow. Run it with KERAS_BACKEND=tensorflow.")
    if isinstance(run, keras.Model):
        raise InputError(
            "`export` takes a run. Make one of this model with "
            "keras_vqa.save(folder, model, preprocessor), and export that folder."
        )
    target = check_output(out, "export", overwrite=overwrite)
    exists = target.exists()
    with (
        silenced(not verbose),
        explaining_full_disk(out),
        drafting(target / "export" if exists else target) as draft,
    ):
        _write(run if isinstance(run, Run) else Run(run, compiled=False), draft, top)
        if exists:
            _move_in(draft, target)
        else:
            move(draft, target)
    return Path(out)


def _write(run: Run, draft: Path, top: int) -> None:
    import tensorflow as tf

    from keras_vqa.exporting.graph import ServingModule

    module = ServingModule(run, top)
    setattr(module, EXPORT_MARK, tf.Module())
    signatures = {"serving_default": module.default, "features": module.from_features}
    tf.saved_model.save(module, str(draft), signatures)
    _check(tf.saved_model.load(str(draft)).signatures, run)


def _move_in(draft: Path, folder: Path) -> None:
    """Replace a SavedModel's files and no others, so that no graph meets another's weights."""
    # Not named as a draft, which would be swept away: after a kill it may be the only model.
    earlier = draft.with_name(draft.name.replace(".partial", ".earlier"))
    files = (file.relative_to(draft) for file in draft.rglob("*") if file.is_file())
    names = sorted(files, key=lambda name: name.name == _GRAPH)
    moves = [(folder / n, earlier / n) for n in reversed(names) if (folder / n).exists()]
    for source, target in moves + [(draft / name, folder / name) for name in names]:
        target.parent.mkdir(parents=True, exist_ok=True)
        move(source, target)
    remove(earlier)


def _check(signatures: Any, run: Run) -> None:
    """Ask the export and the run the same made-up questions."""
    import tensorflow as tf

    random, words = np.random.default_rng(0), run.vocabulary.words[2:] or ["what"]
    questions = [" ".join(random.choice(words, length)) + "?" for length in (2, 7, 4)]
    choices = [*words[:2], "none of them"][-run.signature.sizes.get("choices", 3) :]
    choices, symbols = choices * ("choices" in run.signature), run.vocabulary.symbols
    given: dict[str, Any] = {"question": questions, "choices": [choices] * 3}
    if "tags" in run.signature:
        given["tags"] = [" ".join(part_of_speech_tags(q, symbols)) for q in questions]
    if run.preprocessor.encoder.is_imported:
        count = run.signature.sizes.get("regions", 4)
        regions = random.random((count, run.preprocessor.feature_width), "float32")
        boxes = np.sort(random.random((count, 4), "float32"))
        seen = ImageFeatures(regions, boxes, regions.mean(axis=0))
    else:
        photo, side = io.BytesIO(), run.preprocessor.encoder.resolution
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
