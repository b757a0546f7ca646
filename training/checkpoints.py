"""All that a run needs to go on exactly as if it had not stopped, in one file."""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vqa.errors import InputError
from keras_vqa.files import replacing

History = list[dict[str, Any]]


def _state(trainer: keras.Model) -> list[Any]:
    """Weights, dropout seeds and optimiser slots, by position: their names are generated."""
    return [*trainer.variables, *trainer.optimizer.variables]


def save_checkpoint(path: Path, trainer: keras.Model, history: History) -> None:
    arrays = [variable.numpy() for variable in _state(trainer)]
    with replacing(path) as temporary:
        np.savez(temporary, *arrays, history=json.dumps(history))


def restore_checkpoint(path: Path, trainer: keras.Model) -> History:
    """Load a checkpoint into a trainer whose optimiser is built, and return its finished epochs."""
    variables = _state(trainer)
    with np.load(path) as saved:
        if len(saved) - 1 != len(variables):
            raise InputError(
                f"{path} does not fit this model: it was trained at another precision or by "
                "another version. Train into a new folder, with --init-from this one."
            )
        for position, variable in enumerate(variables):
            variable.assign(saved[f"arr_{position}"])
        return json.loads(saved["history"].item())
