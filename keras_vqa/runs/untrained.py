"""A pretrained VQA model in the place of a run."""

from pathlib import Path

import keras

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.backbones.readers import reader_kind, reader_sizes, reading_sizes
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.inputs import Signature
from keras_vqa.preprocessing import Preprocessor
from keras_vqa.runs.folder import RunDescription
from keras_vqa.runs.hub import hub_name, local_folder
from keras_vqa.settings import preset
from keras_vqa.text import Vocabulary


def find_run(path: PathLike) -> Path | EncoderId:
    """A run's folder, or else the pretrained VQA model that `path` names."""
    if (name := hub_name(path)) is None:
        is_model = Path(path, "config.json").exists() and not Path(path, "run.json").exists()
        return (is_model and _pretrained(str(Path(path).absolute()))) or Path(path)
    if str(name).partition("@")[0] in BACKBONES.values() and (found := _pretrained(str(name))):
        return found
    try:
        return local_folder(path)
    except InputError as not_a_run:
        try:
            found = _pretrained(str(name))
        except InputError:
            found = None
        if found is None:
            raise not_a_run from not_a_run.__cause__
        return found


def untrained_run(encoder: EncoderId) -> tuple[RunDescription, keras.Model]:
    """A run without words or answers, which leaves every question to the pretrained model."""
    inputs = Signature(("reading",), False, reading_sizes(encoder)).keras_inputs("float32")
    model = keras.Model(inputs, {"logits": 0 * inputs["reading"][:, 0, :2]})
    nothing, width = Vocabulary([], [], "exact"), reader_sizes(encoder).patch
    preprocessor = Preprocessor(preset("default"), nothing, encoder, width)
    return RunDescription(preprocessor, data=None), model


def _pretrained(backbone: str) -> EncoderId | None:
    """At the resolution that it was published with."""
    given = preset("default").backbone
    encoder = EncoderId.of_backbone(backbone, given.resolution, given.grid)
    if reader_kind(encoder) is None:
        return None
    return EncoderId.of_backbone(backbone, reader_sizes(encoder).resolution, given.grid)
