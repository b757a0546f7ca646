"""Giving a batch the form that a user's compiled model expects."""

from typing import Any

import keras
import numpy as np

from keras_vqa.batches.assembly import Batch
from keras_vqa.inputs import unwrapped
from keras_vqa.models.outputs import takes_answer_ids


def as_expected(batch: Batch, model: keras.Model) -> tuple[Any, ...]:
    """Answer ids for a sparse loss, targets by name for named outputs, and weights if needed."""
    inputs, targets, weights = batch
    needs_weights = weights.ndim > 1  # For a pack's empty slots.
    given: Any = targets
    if takes_answer_ids(model):  # An answer outside the vocabulary has no id.
        given, weights = targets.argmax(axis=-1).astype(np.int32), weights * targets.any(axis=-1)
        needs_weights = True
    if isinstance(getattr(unwrapped(model), "output", None), dict):
        given = {"logits": given}
    return (inputs, given, weights) if needs_weights else (inputs, given)
