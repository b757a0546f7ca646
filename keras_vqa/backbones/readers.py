"""Which backbones are whole VQA models, and so read questions as well as photos."""

import json
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from keras_vqa.backbones.hub import backbone_config
from keras_vqa.backbones.identity import BACKBONES, EncoderId


@dataclass(frozen=True)
class ReaderKind:
    """One architecture.

    Attributes:
        module: Has `image_tower(folder, resolution)` and `text_towers(folder, resolution)`.
        resampling: How the photos that it was trained on were resized.
    """

    module: str
    resampling: str

    def load(self) -> ModuleType:
        return import_module(self.module)  # Imports Keras.


# By the architecture that a checkpoint's config.json names.
_KINDS = {"BlipForQuestionAnswering": ReaderKind("keras_vqa.backbones.blip", "bicubic")}
_KNOWN = dict.fromkeys(BACKBONES.values(), "") | {
    BACKBONES["blip-vqa-base"]: "BlipForQuestionAnswering"
}


def reader_kind(encoder: EncoderId) -> ReaderKind | None:
    """None for a backbone that only sees. A built-in name is told without a download."""
    if encoder.name in _KNOWN:
        return _KINDS.get(_KNOWN[encoder.name])
    config = backbone_config(encoder)
    names = json.loads(config.read_bytes()).get("architectures") if config else None
    return _KINDS.get(names[0]) if names else None


def resampling_of(encoder: EncoderId) -> str:
    """The filter that resizes photos for a backbone."""
    kind = reader_kind(encoder)
    return kind.resampling if kind else "bilinear"
