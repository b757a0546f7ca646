"""The papers' tables and figures, as changes to a preset. The first variant is the baseline."""

from dataclasses import dataclass
from typing import Any

from keras_vqa.settings import Settings
from keras_vqa.settings.tree import TAPS
from keras_vqa.settings.variants import (
    BINARY,
    CO_ATTENTION,
    COHERENT,
    PART_OF_SPEECH,
    PENULTIMATE,
    SIAMESE_WEIGHTS,
    Changes,
    enhanced_encoder,
    stacked,
)


@dataclass(frozen=True)
class Study:
    """Named variants of a preset, for `ablate`."""

    description: str
    preset: str
    variants: dict[str, Changes]


def apply_variant(settings: Settings, changes: Changes) -> Settings:
    """`settings` with a variant's changes.

    A siamese weight of None stands for the settings' own weight on that feature, or else on the
    output, or else the weight that suits the paper's baseline.
    """
    own = settings.siamese.weights
    weights = {
        f"siamese.{tap}": own.get(tap) or own.get("output") or SIAMESE_WEIGHTS[tap]
        for tap in TAPS
        if changes.get(f"siamese.{tap}", 0) is None
    }
    changed = settings.override(changes | weights)
    changed.check()
    return changed


def _siamese(*taps: str, weight: float | None = None) -> Changes:
    return {f"siamese.{tap}": weight if tap in taps else 0 for tap in TAPS}


def _fang(description: str, variants: dict[str, Changes], **common: Any) -> Study:
    baseline = {"dropout.mode": "independent"} | stacked("ssg") | _siamese() | common
    return Study(description, "bottom-up", {name: baseline | c for name, c in variants.items()})


_MODES = {
    "baseline": {},
    "no dropout": {"dropout.mode": "none"},
    "coherent gates": {"dropout.mode": "gates"},
    "coherent": COHERENT,
}
_UNGATED_MODES = {name: changes for name, changes in _MODES.items() if "gates" not in name}
_OUTPUT, _OUTPUT_AND_FUSION = _siamese("output"), _siamese("output", "fusion")
_SIAMESE = {"baseline": {}, "siamese": _OUTPUT}
_TABLE_5_ENCODER, _TABLE_6_ENCODER = enhanced_encoder(3, 4), enhanced_encoder(3, 8)
_LOG_DISTANCE = {"siamese.log_distance": True}
_TAP_SETS = (
    ("output",),
    ("fusion",),
    ("output", "fusion"),
    ("output", "fusion", "question"),
    ("output", "fusion", "vision"),
)
_GAMMAS = (0, 0.03, 0.1, 0.3, 1, 3, 10, 30)
_CONV = {"model.vision": "mean", "model.tag_width": 0, "loss": "softmax"}

STUDIES = {
    "table1": _fang(
        "Coherent and siamese dropout",
        _MODES
        | {f"siamese on {'+'.join(taps)}": _siamese(*taps) for taps in _TAP_SETS}
        | {"coherent, siamese on output+fusion": COHERENT | _OUTPUT_AND_FUSION},
    ),
    "table2": _fang("Dropout on a small set", _UNGATED_MODES),
    "table3": _fang("The gap between dropout off and on", _SIAMESE),
    "table4": _fang(
        "Four ways to stack GRUs",
        {"baseline": {}}
        | {
            f"{structure} x{depth}": stacked(structure, depth)
            for structure, deepest in (("ssg", 3), ("srg", 3), ("srgd", 4), ("srgcd", 4))
            for depth in range(2, deepest + 1)
        },
    ),
    "table5": _fang(
        "The three techniques together",
        {
            "baseline": {},
            "coherent": COHERENT,
            "siamese": _OUTPUT,
            "encoder": _TABLE_5_ENCODER,
            "coherent + siamese": COHERENT | _OUTPUT,
            "coherent + encoder": COHERENT | _TABLE_5_ENCODER,
            "siamese + encoder": _OUTPUT | _TABLE_5_ENCODER,
            "all three": COHERENT | _OUTPUT | _TABLE_5_ENCODER,
        },
    ),
    "figure6": _fang("Validation accuracy during training", _MODES),
    "figure7": _fang("Output distance during training", _SIAMESE, **_LOG_DISTANCE),
    "figure8": _fang(
        "The siamese weight",
        {f"gamma {weight}": _siamese("output", weight=weight) for weight in _GAMMAS},
    ),
    "figure9": _fang(
        "One wide path against several of 300 units",
        {
            f"{paths} x {units}": enhanced_encoder(3, paths, units)
            for count in (1, 2, 4, 8)
            for paths, units in ((1, 300 * count), (count, 300))
        },
    ),
    "claims": _fang(
        "The dropout paper's main claims, and a model that never sees the image",
        _UNGATED_MODES
        | {
            "siamese": _OUTPUT_AND_FUSION,
            "encoder": _TABLE_6_ENCODER,
            "all three": COHERENT | _OUTPUT_AND_FUSION | _TABLE_6_ENCODER,
            "no image": {"model.inputs": "question"},
        },
        **_LOG_DISTANCE,
    ),
    "visual7w-table1": Study(
        "Image features, co-attention and part of speech",
        "visual7w-conv-att-pos",
        {
            "conv": _CONV,
            "binary": _CONV | BINARY,
            "penultimate": _CONV | PENULTIMATE,
            "conv-att": _CONV | CO_ATTENTION,
            "conv-pos": _CONV | PART_OF_SPEECH,
            "conv-att-pos": _CONV | CO_ATTENTION | PART_OF_SPEECH,
        },
    ),
    "visual7w-table2": Study(
        "What the model is shown",
        "visual7w-conv-att-pos",
        {
            "answer": _CONV | {"model.inputs": "answer"},
            "answer + question": _CONV | {"model.inputs": "question"},
            "answer + question + image": _CONV | CO_ATTENTION | PART_OF_SPEECH,
        },
    ),
}
