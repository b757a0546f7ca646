"""The papers' tables and figures, as changes to a preset. The first variant is the baseline."""

from dataclasses import dataclass
from typing import Any

Changes = dict[str, Any]


@dataclass(frozen=True)
class Study:
    description: str
    preset: str
    variants: dict[str, Changes]


def _encoder(structure: str, depth: int = 1, paths: int = 1) -> Changes:
    return {"encoder.structure": structure, "encoder.depth": depth, "encoder.paths": paths}


def _siamese(*taps: str, weight: float | None = None) -> Changes:
    """None stands for the preset's own weight on the output, or 1 if it has none."""
    every = ("output", "fusion", "question", "vision")
    return {f"siamese.{tap}": weight if tap in taps else 0 for tap in every}


def _fang(description: str, variants: dict[str, Changes], **common: Any) -> Study:
    baseline = {"dropout.mode": "independent"} | _encoder("ssg") | _siamese() | common
    return Study(description, "bottom-up", {name: baseline | c for name, c in variants.items()})


_COHERENT = {"dropout.mode": "coherent"}
_MODES = {
    "baseline": {},
    "no dropout": {"dropout.mode": "none"},
    "coherent gates": {"dropout.mode": "gates"},
    "coherent": _COHERENT,
}
_OUTPUT, _ENHANCED = _siamese("output"), _encoder("srgcd", 3, 4)
_SIAMESE = {"baseline": {}, "siamese": _OUTPUT}
_TAP_SETS = (
    ("output",),
    ("fusion",),
    ("output", "fusion"),
    ("output", "fusion", "question"),
    ("output", "fusion", "vision"),
)
_VISUAL7W = {"model.vision": "mean", "model.tag_width": 0, "loss": "softmax"}
_ATTENTION, _TAGS = {"model.vision": "attention"}, {"model.tag_width": 150}

STUDIES = {
    "table1": _fang(
        "Coherent and siamese dropout",
        _MODES
        | {f"siamese on {'+'.join(taps)}": _siamese(*taps) for taps in _TAP_SETS}
        | {"coherent, siamese on output+fusion": _COHERENT | _siamese("output", "fusion")},
    ),
    "table2": _fang(
        "Dropout on a small set", {n: c for n, c in _MODES.items() if "gates" not in n}
    ),
    "table3": _fang("The gap between dropout off and on", _SIAMESE),
    "table4": _fang(
        "Four ways to stack GRUs",
        {"baseline": {}}
        | {
            f"{structure} x{depth}": _encoder(structure, depth)
            for structure, deepest in (("ssg", 3), ("srg", 3), ("srgd", 4), ("srgcd", 4))
            for depth in range(2, deepest + 1)
        },
    ),
    "table5": _fang(
        "The three techniques together",
        {
            "baseline": {},
            "coherent": _COHERENT,
            "siamese": _OUTPUT,
            "encoder": _ENHANCED,
            "coherent + siamese": _COHERENT | _OUTPUT,
            "coherent + encoder": _COHERENT | _ENHANCED,
            "siamese + encoder": _OUTPUT | _ENHANCED,
            "all three": _COHERENT | _OUTPUT | _ENHANCED,
        },
    ),
    "figure6": _fang("Validation accuracy during training", _MODES),
    "figure7": _fang("Output distance during training", _SIAMESE, **{"siamese.log_distance": True}),
    "figure8": _fang(
        "The siamese weight",
        {f"gamma {weight}": _siamese("output", weight=weight) for weight in (0, 0.1, 1, 10, 100)},
    ),
    "figure9": _fang(
        "One wide path against several of 300 units",
        {
            f"{paths} x {units}": _encoder("srgcd", 3, paths) | {"encoder.units": units}
            for count in (1, 2, 4, 8)
            for paths, units in ((1, 300 * count), (count, 300))
        },
    ),
    "claims": _fang(
        "The dropout paper's main claims, and a model that never sees the image",
        {
            "baseline": {},
            "no dropout": _MODES["no dropout"],
            "coherent": _COHERENT,
            "siamese": _OUTPUT,
            "encoder": _ENHANCED,
            "all three": _COHERENT | _OUTPUT | _ENHANCED,
            "no image": {"model.inputs": "question"},
        },
    ),
    "visual7w-table1": Study(
        "Image features, co-attention and part of speech",
        "visual7w-conv-att-pos",
        {
            "conv": _VISUAL7W,
            "binary": _VISUAL7W | {"model.vision": "pooled", "loss": "sigmoid"},
            "penultimate": _VISUAL7W | {"model.vision": "pooled"},
            "conv-att": _VISUAL7W | _ATTENTION,
            "conv-pos": _VISUAL7W | _TAGS,
            "conv-att-pos": _VISUAL7W | _ATTENTION | _TAGS,
        },
    ),
    "visual7w-table2": Study(
        "What the model is shown",
        "visual7w-conv-att-pos",
        {
            "answer": _VISUAL7W | {"model.inputs": "answer"},
            "answer + question": _VISUAL7W | {"model.inputs": "question"},
            "answer + question + image": _VISUAL7W | _ATTENTION | _TAGS,
        },
    ),
}
