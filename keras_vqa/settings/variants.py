"""The papers' changes to a model, which both presets and studies are made of."""

from typing import Any

Changes = dict[str, Any]

COHERENT: Changes = {"dropout.mode": "coherent"}

# The paper prints no gamma. These were chosen on DAQUAR's validation photos (docs/claims.md).
SIAMESE_WEIGHTS = {"output": 2.0, "fusion": 3.0, "question": 3.0, "vision": 3.0}


def siamese(*taps: str) -> Changes:
    """Siamese dropout on the named features of a model, with the baseline's weights."""
    return {f"siamese.{tap}": SIAMESE_WEIGHTS[tap] for tap in taps}


def stacked(structure: str, depth: int = 1, paths: int = 1) -> Changes:
    """One of Fig. 4's question encoders."""
    return {"encoder.structure": structure, "encoder.depth": depth, "encoder.paths": paths}


def enhanced_encoder(depth: int, paths: int, units: int = 300) -> Changes:
    """The paper's `depth` x `paths` encoder: residual paths with coherent dropout."""
    return stacked("srgcd", depth, paths) | {"encoder.units": units}


# The Visual7W paper's.
BINARY: Changes = {"model.vision": "pooled", "loss": "sigmoid"}
PENULTIMATE: Changes = {"model.vision": "pooled"}
CO_ATTENTION: Changes = {"model.vision": "attention", "model.attention_penalty": 0.01}
PART_OF_SPEECH: Changes = {"model.tag_width": 150}
