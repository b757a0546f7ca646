"""All that is learned from, or fixed by, a model's data."""

from keras_vqa.preprocessing.preprocessor import Preprocessor, feature_source
from keras_vqa.preprocessing.record import TrainingRecord

__all__ = ["Preprocessor", "TrainingRecord", "feature_source"]
