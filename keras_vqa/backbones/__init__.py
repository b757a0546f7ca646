"""Pretrained towers, and the hub that they come from.

`images`, `siglip` and `texts` import Keras, so they are left for those who need them to import.
"""

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.backbones.regions import ImageFeatures

__all__ = ["BACKBONES", "EncoderId", "ImageFeatures"]
