"""A run in; a SavedModel, or a folder for ONNX Runtime or LiteRT, out.

Keras is imported only once the arguments have been checked.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from keras_vqa.console import silenced
from keras_vqa.errors import InputError
from keras_vqa.exporting.formats import RUNTIMES, SAVED_MODEL, check_export
from keras_vqa.exporting.placing import placing
from keras_vqa.files import PathLike, explaining_full_disk
from keras_vqa.limits import MAX_REGIONS

if TYPE_CHECKING:
    from keras_vqa.answering import Run
    from keras_vqa.features import Features, Images
    from keras_vqa.questions.reading import Questions

__all__ = ["export"]


def export(
    run: "Run | PathLike",
    out: PathLike,
    top: int = 5,
    *,
    format: str = SAVED_MODEL,
    int8: bool = False,
    validation: "Questions | None" = None,
    images: "Images" = None,
    features: "Features" = None,
    regions: int | None = None,
    overwrite: bool = False,
    verbose: int = 1,
) -> Path:
    """Write a model that runs without this package, and check it before it takes the name `out`.

    Args:
        run: A run or its folder. `keras_vqa.save` makes one of your own Keras model.
        top: Number of answers that an open-ended model returns.
        format: `"saved-model"` needs TensorFlow alone. `"onnx"` and `"litert"` write a folder
            whose `ask.py` needs neither that nor Keras.
        int8: Hold in 8 bits whatever costs at most half a point on `validation`.
        validation: For `int8`, questions with answers that were not trained on. Their photos are
            in `images`, or for a run on imported features in `features`.
        regions: For LiteRT and imported features, the most that an image has. By default, 100.
        overwrite: Write into a folder that holds something other than such an export. Only the
            export's own files are replaced.
        verbose: 0 prints nothing.

    Example:
        ```python
        keras_vqa.export("run", "models/vqa/1")
        ```
    """
    if top < 1:
        raise InputError(f"`top` must be at least 1. Received: {top}")
    if regions is not None and not 1 <= regions <= MAX_REGIONS:
        raise InputError(f"`regions` must lie in [1, {MAX_REGIONS}]. Received: {regions}")
    target = check_export(
        out,
        format,
        int8=int8,
        has_validation=validation is not None,
        inputs=[validation, features],
        overwrite=overwrite,
    )
    with silenced(not verbose), explaining_full_disk(out):
        run = _open(run)
        if format == SAVED_MODEL:
            from keras_vqa.exporting.saved_model import write_saved_model

            with placing(target) as draft:
                write_saved_model(run, draft, top)
            return Path(out)
        from keras_vqa.exporting.portable import write_portable
        from keras_vqa.exporting.validation import Validation

        trial = None if validation is None else Validation.of(run, validation, images, features)
        with placing(target) as draft:
            write_portable(run, draft, RUNTIMES[format], top, trial, regions)
    return Path(out)


def _open(run: "Run | PathLike") -> "Run":
    import keras

    from keras_vqa.answering import Run

    if keras.backend.backend() != "tensorflow":
        raise InputError("Export needs TensorFlow. Run it with KERAS_BACKEND=tensorflow.")
    if isinstance(run, keras.Model):
        raise InputError(
            "`export` takes a run. Make one of this model with "
            "keras_vqa.save(folder, model, preprocessor), and export that folder."
        )
    return run if isinstance(run, Run) else Run(run, compiled=False)
