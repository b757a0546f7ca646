"""Photos or feature files in, regions by image id out."""

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.features.extraction import Features, Images, PhotoFeatures, extract, open_features
from keras_vqa.features.source import FeatureSource, ImageFeatures
from keras_vqa.features.store import FeatureStore, write_store

__all__ = [
    "BACKBONES",
    "EncoderId",
    "FeatureSource",
    "FeatureStore",
    "Features",
    "ImageFeatures",
    "Images",
    "PhotoFeatures",
    "extract",
    "open_features",
    "write_store",
]
