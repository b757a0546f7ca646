"""Finding and decoding photos."""

from keras_vqa.photos.decoding import Photo, open_photo, photo_pixels
from keras_vqa.photos.folders import PhotoFolders

__all__ = ["Photo", "PhotoFolders", "open_photo", "photo_pixels"]
