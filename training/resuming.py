"""Deciding whether a call goes on with the run that is in its folder."""

from collections.abc import Mapping
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.runs import RunDescription, RunFolder
from keras_vqa.settings import Settings
from keras_vqa.training.data import TrainingData

# These tell the presets apart, and stay as they are when a later version retunes one.
_STRUCTURE = (
    *("model.family", "model.vision", "model.tag_width", "model.two_branch", "loss"),
    *("dropout.mode", "encoder.structure", "encoder.depth", "encoder.paths"),
)
_MAY_DIFFER = ("epochs", "words.pretrained")  # The data's fingerprint covers the word vectors.
_CURE = "Choose another `out`; `init_from` can start from this run."


def began_as(run: Settings, preset: Settings, changes: Mapping[str, Any]) -> bool:
    """Whether a run was begun with this preset, as it was then."""
    ours, theirs = run.flat(), preset.override(changes).flat()
    return all(ours[key] == theirs[key] for key in _STRUCTURE)


def check_resumable(
    folder: RunFolder, earlier: RunDescription, data: TrainingData, settings: Settings
) -> None:
    """Refuse to go on with other settings or data, or from a folder that has lost a file."""
    if earlier.data is None:
        raise InputError(f"{folder.path} holds a model that `keras_vqa.save` wrote. {_CURE}")
    old, new = earlier.preprocessor.settings.flat(), settings.flat()
    if changes := [f"{k}={old[k]}" for k in new if old[k] != new[k] and k not in _MAY_DIFFER]:
        raise InputError(
            f"{folder.path} holds a run with other settings ({listing(changes)}). {_CURE}"
        )
    if earlier.data != data.fingerprint:
        raise InputError(f"{folder.path} holds a run with other data. {_CURE}")
    if not folder.model.exists():
        raise InputError(
            f"{folder.model} is missing, and with it the run's best epoch. Restore it from a "
            "copy, or train again into a new folder."
        )
    if not folder.checkpoint.exists() and len(folder.read_history()) > 1:
        raise InputError(f"{folder.path} has a model but no checkpoint to go on from. {_CURE}")
