"""All that a run needs to go on exactly as if it had not stopped, in one file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vqa.errors import InputError
from keras_vqa.files import replacing
from keras_vqa.runs.folder import DAMAGE, FORMAT_VERSION, History, damaged
from keras_vqa.settings import Settings

_CURE = "Train into a new folder, with `init_from` set to this one, to go on from its best model."


def _state(trainer: keras.Model) -> list[Any]:
    """Weights, dropout seeds and optimiser slots, by position: their names are generated."""
    return [*trainer.variables, *trainer.optimizer.variables]


def save_checkpoint(path: Path, trainer: keras.Model, history: History) -> None:
    arrays = [variable.numpy() for variable in _state(trainer)]
    with replacing(path) as temporary:
        np.savez(temporary, *arrays, history=json.dumps(history), format_version=FORMAT_VERSION)


def restore_checkpoint(path: Path, trainer: keras.Model, settings: Settings) -> History:
    """Load a checkpoint into a trainer whose optimiser is built, and return its finished epochs."""
    variables = _state(trainer)
    with _opened(path) as saved:
        history = json.loads(saved["history"].item())
        if "format_version" not in saved:  # Format 1 kept no rate, which followed a schedule.
            rate, given = trainer.optimizer.learning_rate, settings.optimizer
            variables = [variable for variable in variables if variable is not rate]
            rate.assign(
                given.learning_rate * given.decay ** ((len(history) - 1) // given.decay_epochs)
            )
        if sum(name.startswith("arr_") for name in saved) != len(variables):
            raise InputError(
                f"{path} does not fit this model: it was trained at another precision, or with "
                f"other layers. {_CURE}"
            )
        for position, variable in enumerate(variables):
            variable.assign(saved[f"arr_{position}"])
    return history


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield np.load(file)
    except InputError:
        raise
    except DAMAGE as error:
        raise damaged(path, error, _CURE) from None
