"""Finding and decoding photos."""

from keras_vqa.photos.decoding import DECODING, Photo, open_photo, photo_pixels
from keras_vqa.photos.folders import PhotoFolders, Photos

__all__ = ["DECODING", "Photo", "PhotoFolders", "Photos", "open_photo", "photo_pixels"]
