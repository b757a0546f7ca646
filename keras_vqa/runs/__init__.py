"""The run folder: a model and its preprocessor, as files."""

from keras_vqa.runs.card import write_card
from keras_vqa.runs.folder import RunDescription, RunFolder
from keras_vqa.runs.saving import save

__all__ = ["RunDescription", "RunFolder", "save", "write_card"]
