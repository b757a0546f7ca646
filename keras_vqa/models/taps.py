"""The tensors that siamese dropout can pull together."""

from typing import Any

import keras

from keras_vqa.layers.common import Tensor


def tap(name: str, tensor: Tensor, **options: Any) -> Tensor:
    """Give a tensor the name by which `SiameseModel` and the `siamese.*` settings find it."""
    return keras.layers.Activation("linear", name=name, **options)(tensor)
