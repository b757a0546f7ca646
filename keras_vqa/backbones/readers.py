"""Which backbones are whole VQA models, and so read questions as well as photos."""

import json
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from keras_vqa.backbones.hub import backbone_config, loading
from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.errors import InputError
from keras_vqa.settings import BackboneSettings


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
    """A pretrained VQA model's sizes.

    Attributes:
        resolution: The one that it was published with.
        patch_side, patch: A patch's pixels a side, and its vector's width.
        states, state: How many states a reading has, and their width.
    """

    resolution: int
    patch_side: int
    patch: int
    states: int
    state: int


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


def reader_sizes(encoder: EncoderId) -> ReaderSizes:
    """Found without a download of its weights."""
    kind, config = reader_kind(encoder), backbone_config(encoder)
    assert kind is not None and config is not None
    with loading(encoder):
        return kind.load().sizes_of(config.parent)


def reading_sizes(encoder: EncoderId) -> dict[str, int]:
    """The axes of the input `reading`; none for a backbone that only sees."""
    if not reader_kind(encoder):
        return {}
    sizes = reader_sizes(encoder)
    return {"states": sizes.states, "state_width": sizes.state}


def named_backbone(settings: BackboneSettings) -> EncoderId:
    """The backbone that the settings name. Only a whole VQA model has a companion."""
    encoder = EncoderId.of_backbone(settings.name, settings.resolution, settings.grid)
    if not (settings.companion and reader_kind(encoder)):
        return encoder
    companion = EncoderId.of_backbone(settings.companion, settings.resolution, settings.grid)
    if reader_kind(companion):
        raise InputError("`backbone.companion` must be an image backbone, such as siglip2-base.")
    return replace(encoder, companion=companion)


def resampling_of(encoder: EncoderId) -> str:
    """The filter that resizes photos for a backbone."""
    kind = reader_kind(encoder)
    return kind.resampling if kind else "bilinear"
