"""Image features by image id: the cache of encoded photos, the store, and its importers."""

from keras_vqa.backbones import BACKBONES, EncoderId, ImageFeatures
from keras_vqa.features.cache import PhotoFeatures
from keras_vqa.features.extraction import extract
from keras_vqa.features.opening import Features, Images, check_features, open_features, skip_missing
from keras_vqa.features.source import FeatureSource
from keras_vqa.features.store import FeatureStore
from keras_vqa.features.writing import write_store

__all__ = [
    "BACKBONES",
    "EncoderId",
    "FeatureSource",
    "FeatureStore",
    "Features",
    "ImageFeatures",
    "Images",
    "PhotoFeatures",
    "check_features",
    "extract",
    "open_features",
    "skip_missing",
    "write_store",
]
