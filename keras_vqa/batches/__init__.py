"""Questions and features in, batches out."""

from keras_vqa.batches.assembly import Batches

__all__ = ["Batches"]
