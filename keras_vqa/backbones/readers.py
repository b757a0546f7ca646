"""Which backbones are whole VQA models, and so read questions as well as photos."""

import json
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from keras_vqa.backbones.hub import backbone_config
from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.errors import InputError
from keras_vqa.settings import BackboneSettings

_COMPANION_RESOLUTION = 224


@dataclass(frozen=True)
class ReaderKind:
    """One architecture.

    Attributes:
        module: Has the public functions of `keras_vqa.backbones.blip`.
        resampling: How the photos that it was trained on were resized.
    """

    module: str
    resampling: str

    def load(self) -> ModuleType:
        return import_module(self.module)  # Imports Keras.


class ReaderSizes(NamedTuple):
    """The widths of a patch and of a reading, and the resolution that it was published with."""

    patch: int
    reading: int
    resolution: int


# By the architecture that a checkpoint's config.json names.
_KINDS = {"BlipForQuestionAnswering": ReaderKind("keras_vqa.backbones.blip", "bicubic")}
_KNOWN = dict.fromkeys(BACKBONES.values(), "") | {
    BACKBONES["blip-vqa-base"]: "BlipForQuestionAnswering"
}


def reader_kind(encoder: EncoderId) -> ReaderKind | None:
    """None for a backbone that only sees. A built-in name is told without a download."""
    if encoder.is_imported:
        return None
    if encoder.name in _KNOWN:
        return _KINDS.get(_KNOWN[encoder.name])
    config = backbone_config(encoder)
    names = json.loads(config.read_bytes()).get("architectures") if config else None
    return _KINDS.get(names[0]) if names else None


def named_backbone(settings: BackboneSettings) -> EncoderId:
    """The backbone that the settings name. Only a whole VQA model has a companion."""
    encoder = EncoderId.of_backbone(settings.name, settings.resolution, settings.grid)
    if not (settings.companion and reader_kind(encoder)):
        return encoder
    resolution = min(settings.resolution, _COMPANION_RESOLUTION)
    companion = EncoderId.of_backbone(settings.companion, resolution, settings.grid)
    if reader_kind(companion):
        raise InputError("`backbone.companion` must be an image backbone, such as siglip-base.")
    return replace(encoder, companion=companion)


def resampling_of(encoder: EncoderId) -> str:
    """The filter that resizes photos for a backbone."""
    kind = reader_kind(encoder)
    return kind.resampling if kind else "bilinear"
