"""The built-in models, one module a family.

A family has `input_names(settings)` and `build(inputs, settings, vocabulary)`, which takes those
packs and returns the named outputs. It may also have `initialize(model, settings, vocabulary,
sample)`, to start its weights from the training data. It accepts just the settings that it reads.
"""

from types import ModuleType

from keras_vqa.errors import InputError
from keras_vqa.models.families import aligned, choice_mlp, gated_tanh, mcb, mutan, relu
from keras_vqa.settings import OWN_MODEL, Settings

FAMILIES = {
    "gated-tanh": gated_tanh,
    "relu": relu,
    "mcb": mcb,
    "mutan": mutan,
    "aligned": aligned,
    "choice-mlp": choice_mlp,
}


def family_of(settings: Settings) -> ModuleType:
    name = settings.model.family
    if name == OWN_MODEL:
        raise InputError(
            "These are the settings of a model of your own. Train it from Python, with "
            "`keras_vqa.train(..., model=build)`."
        )
    if name not in FAMILIES:
        raise InputError(
            f"The setting `model.family` must be one of {', '.join(FAMILIES)}. Received: {name!r}"
        )
    return FAMILIES[name]
