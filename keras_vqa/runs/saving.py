"""Making a run of a model that was trained elsewhere."""

from pathlib import Path

import keras

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike, locked
from keras_vqa.inputs import Signature
from keras_vqa.models.outputs import with_named_outputs
from keras_vqa.outputs import check_output
from keras_vqa.preprocessing import Preprocessor
from keras_vqa.runs.card import write_card
from keras_vqa.runs.folder import History, RunDescription, RunFolder, history_row
from keras_vqa.runs.model_file import loading_obstacle


def save(
    path: PathLike, model: keras.Model, preprocessor: Preprocessor, *, overwrite: bool = False
) -> Path:
    """Write a model and its preprocessor as a run folder, which every command takes.

    An earlier `save` in the folder is replaced; a run that `train` made never is. The folder
    gets the history of the model's last `fit`, and a model card.

    Args:
        model: Made from `preprocessor.inputs`, or a `SiameseModel` of such a one. It returns
            logits or probabilities, or a dict of `logits` with `region_attention` and
            `word_attention` to draw.
        overwrite: Write into a folder that holds other files.

    Example:
        ```python
        keras_vqa.save("run", model, preprocessor)
        print(keras_vqa.load("run").ask("photo.jpg", "What is on the table?").answer)
        ```
    """
    folder = RunFolder(check_output(path, "run", overwrite=overwrite))
    preprocessor = preprocessor.suited_to(model)
    kept = with_named_outputs(model, len(preprocessor.vocabulary.answers))
    if (width := Signature.of(kept).sizes.get("width")) not in (None, preprocessor.feature_width):
        raise InputError(
            f"The model reads features {width} wide, and the preprocessor "
            f"gives {preprocessor.feature_width}."
        )
    with locked(folder.path, f"Another process is writing {path}."):
        if (earlier := folder.earlier_run()) and earlier.data is not None:
            raise InputError(f"{path} holds a run that `train` made. Choose another folder.")
        # Written first, so that an earlier model outlasts a failure here.
        folder.write_model(kept)
        folder.write_description(description := RunDescription(preprocessor, data=None))
        folder.clear(keep_model=True)
        if history := _history(model):
            folder.write_history(history)
        write_card(folder, description)
    if obstacle := loading_obstacle(keras.saving.serialize_keras_object(kept)):
        note(f"{path} is saved, but will not load as it is. {obstacle}")
    return folder.path


def _history(model: keras.Model) -> History:
    fitted = getattr(model, "history", None)
    if not isinstance(fitted, keras.callbacks.History):
        return []
    whole = {name: row for name, row in fitted.history.items() if len(row) == len(fitted.epoch)}
    return [
        history_row(epoch, {name: row[at] for name, row in whole.items()})
        for at, epoch in enumerate(fitted.epoch)
    ]
