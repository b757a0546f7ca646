"""Questions and features in, batches of packs out."""

from keras_vqa.batches.assembly import Batches

__all__ = ["Batches"]
