"""Reading run folders of format version 1, which keras-vqa 0.1 to 0.3 wrote."""

import zipfile
from pathlib import Path
from typing import Any

import keras

from keras_vqa.models.building import build_family, precision
from keras_vqa.preprocessing import Preprocessor


def upgraded(run: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json, with what later versions added. A new setting's default is what
    those runs did, except that MCB froze its second embedding even without GloVe."""
    settings = run["settings"] | {"words.pretrained": run["settings"]["model.family"] == "mcb"}
    added = {"detector": "", "sizes": {}, "examples": [], "temperature": 1.0}
    return run | added | {"settings": settings}


def load_model(path: Path, preprocessor: Preprocessor) -> keras.Model:
    """Those files named no outputs and left hiding the image to the batches, so the model is
    built again from its settings and takes only their weights."""
    zipfile.ZipFile(path).close()  # Keras would call a damaged file missing.
    with precision("float32"):
        model = build_family(
            preprocessor.settings, preprocessor.vocabulary, preprocessor.feature_width
        )
    model.load_weights(path)
    return model
