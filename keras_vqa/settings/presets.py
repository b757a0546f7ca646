"""Named sets of settings. Each lists where it differs from `Settings()`."""

from dataclasses import dataclass

from keras_vqa.errors import InputError
from keras_vqa.settings.tree import Settings
from keras_vqa.settings.variants import (
    BINARY,
    CO_ATTENTION,
    COHERENT,
    PART_OF_SPEECH,
    PENULTIMATE,
    Changes,
    enhanced_encoder,
    siamese,
)


@dataclass(frozen=True)
class Preset:
    description: str
    changes: Changes
    without_pretrained: "Preset | None" = None  # For features that no VQA model made.


def _resnet(depth: int, resolution: int, grid: int) -> Changes:
    name = f"resnet{depth}"
    return {"backbone.name": name, "backbone.resolution": resolution, "backbone.grid": grid}


def _enhanced(depth: int, paths: int, weights: Changes) -> Changes:
    """The three techniques, as Table 6 applies them.

    A family's siamese `weights` follow the size of its features; docs/claims.md has their effect.
    """
    return COHERENT | enhanced_encoder(depth, paths) | weights


# How we read the dropout paper where it is unclear. docs/papers.md gives the reasons.
_READINGS = {"encoder.first_shortcut": False, "siamese.center_output": True}

_SMALL = {
    "epochs": 16,
    "min_batches": 20,
    "num_answers": 1000,
    "loss": "softmax",
    "words.width": 128,
    "words.limit": 256,
    "words.symbols": True,
    "encoder.units": 128,
    "encoder.depth": 1,
    "encoder.paths": 2,
    "encoder.structure": "srgcd",
    "encoder.pooling": "sum",
    "model.attention_units": 128,
    "model.fusion_units": 1024,
    "model.classifier_units": 0,
    "model.shortcuts": True,
    "model.scaling": "standard",
    "dropout.mode": "coherent",
    "dropout.rate": 0.3,
    "dropout.regions": 0.6,
    "siamese.output": 3,
    "optimizer.learning_rate": 3e-3,
    "optimizer.average_epochs": 2,
}
_EVERY_ROW = {"validation_share": 0, "folds": 5}
_ALIGNED = (
    _SMALL
    | _EVERY_ROW
    | {
        "epochs": 18,
        "backbone.name": "siglip-base",
        "backbone.grid": 7,
        "words.width": 96,
        "words.per_path": True,
        "encoder.units": 96,
        "encoder.paths": 4,
        "model.family": "aligned",
        "model.fusion_units": 256,
        "dropout.regions": 0.75,
        "siamese.output": 0,
        "optimizer.weight_decay": 0.1,
    }
)
_ADAPTED = _EVERY_ROW | {
    "backbone.name": "blip-vqa-base",
    "backbone.resolution": 384,
    "words.unknown_rate": 0.05,
    "adapter.units": 256,
    "dropout.adapter": 0.5,
    "adapter.siamese": 4,
    "siamese.output": 0,
    "siamese.center_output": True,
}
_DEFAULT = _SMALL | _ADAPTED | {"epochs": 10}
_ACCURATE = (
    _ALIGNED
    | _ADAPTED
    | {"questions_per_image": 4, "backbone.grid": 8, "backbone.companion": "siglip2-base"}
)
_BOTTOM_UP = _resnet(152, 448, 7) | {
    **_READINGS,
    "words.limit": 14,
    "words.spread": 0.9,
    "encoder.memory_bias": 2,
    "encoder.share_openings": True,
    "model.two_branch": True,
    "model.blind_start": True,
    "model.scaling": "standard",
}
_BOTTOM_UP_RELU = _resnet(101, 384, 6) | {
    **_READINGS,
    "epochs": 30,
    "batch_size": 512,
    "num_answers": 3129,
    "questions_per_image": 32,
    "words.limit": 14,
    "encoder.units": 1024,
    "encoder.share_openings": True,
    "model.family": "relu",
    "model.attention_units": 1024,
    "model.fusion_units": 1024,
    "model.classifier_units": 2048,
    "model.scaling": "none",
    "dropout.words": 0,
    "dropout.question": 0,
    "dropout.regions": 0,
    "dropout.attention": 0.2,
    "optimizer.name": "adamax",
    "optimizer.learning_rate": 2e-3,
    "optimizer.clip_norm": 0.25,
}
_MCB = _resnet(152, 448, 14) | {
    **_READINGS,
    "epochs": 30,
    "batch_size": 32,
    "loss": "softmax",
    "words.limit": 15,
    "encoder.cell": "lstm",
    "encoder.units": 1024,
    "encoder.depth": 2,
    "encoder.structure": "joined",
    "encoder.share_openings": True,
    "model.family": "mcb",
    "model.attention_units": 16000,
    "model.fusion_units": 16000,
    "model.glimpses": 2,
    "dropout.rate": 0.1,
    "dropout.words": 0,
    "dropout.question": 0.3,
    "dropout.regions": 0,
    "optimizer.accumulate": 2,
}
_MUTAN = _resnet(152, 448, 14) | {
    **_READINGS,
    "num_answers": 2000,
    "loss": "softmax",
    "words.limit": 26,
    "encoder.units": 2400,
    "encoder.share_openings": True,
    "model.family": "mutan",
    "model.attention_units": 310,
    "model.fusion_units": 510,
    "model.glimpses": 2,
    "model.scaling": "none",
    "dropout.words": 0.25,
    "optimizer.learning_rate": 1e-4,
}
_VISUAL7W = _resnet(101, 224, 7) | {
    "epochs": 50,  # The paper trains for at most so many.
    "batch_size": 32,
    "loss": "softmax",
    "encoder.depth": 0,
    "encoder.units": 300,
    "encoder.structure": "srgcd",
    "model.family": "choice-mlp",
    "model.classifier_units": 8192,
    "model.scaling": "none",
    "model.vision": "mean",
    "dropout.words": 0,
    "dropout.question": 0,
    "dropout.regions": 0,
    "optimizer.learning_rate": 1e-4,
    "optimizer.decay": 0.8,
    "optimizer.decay_epochs": 5,
    "optimizer.l2": 1e-6,
}

PRESETS = {
    "default": Preset(
        "The one to start with: BLIP-VQA, adapted to your answers",
        _DEFAULT,
        without_pretrained=Preset("as `small` does", _SMALL),
    ),
    "small": Preset("Quick, with no large download: it learns only from your labels", _SMALL),
    "accurate": Preset(
        "The best: BLIP-VQA, beside an ensemble that matches answers with SigLIP 2's regions",
        _ACCURATE,
        without_pretrained=Preset("only its ensemble", _ALIGNED),
    ),
    "bottom-up": Preset("The dropout paper's baseline, after Teney et al.", _BOTTOM_UP),
    "bottom-up-enhanced": Preset(
        "With coherent and siamese dropout and a 3x8 encoder",
        _BOTTOM_UP | _enhanced(3, 8, siamese("output", "fusion")),
    ),
    "bottom-up-relu": Preset("The weight-normalised variant that most people run", _BOTTOM_UP_RELU),
    "bottom-up-relu-enhanced": Preset(
        "With coherent and siamese dropout and a 3x8 encoder",
        _BOTTOM_UP_RELU | _enhanced(3, 8, {"siamese.output": 5, "siamese.fusion": 300}),
    ),
    "mcb": Preset("Multimodal compact bilinear pooling, two glimpses", _MCB),
    "mcb-enhanced": Preset(
        "With coherent and siamese dropout and a 3x4 encoder",
        _MCB | _enhanced(3, 4, {"siamese.output": 30}),
    ),
    "mutan": Preset("Tucker fusion, two glimpses", _MUTAN),
    "mutan-enhanced": Preset(
        "With coherent and siamese dropout and a 4x4 encoder",
        _MUTAN | _enhanced(4, 4, {"siamese.output": 1}),
    ),
    "visual7w-binary": Preset("Multiple choice: the binary-loss baseline", _VISUAL7W | BINARY),
    "visual7w-penultimate": Preset(
        "Softmax over the choices, on the backbone's pooled output", _VISUAL7W | PENULTIMATE
    ),
    "visual7w-conv": Preset(
        "On the grid's mean: on a ResNet, the same model as visual7w-penultimate", _VISUAL7W
    ),
    "visual7w-conv-att": Preset("With co-attention", _VISUAL7W | CO_ATTENTION),
    "visual7w-conv-pos": Preset("With part-of-speech features", _VISUAL7W | PART_OF_SPEECH),
    "visual7w-conv-att-pos": Preset("With both", _VISUAL7W | CO_ATTENTION | PART_OF_SPEECH),
}


def preset(name: str = "default") -> Settings:
    """The settings that a preset stands for. docs/settings.md describes each preset.

    >>> preset("bottom-up").override({"dropout.mode": "coherent"}).dropout.mode
    'coherent'
    """
    if name not in PRESETS:
        raise InputError(f"There is no preset `{name}`. Choose one of: {', '.join(PRESETS)}.")
    return Settings().override(PRESETS[name].changes)
