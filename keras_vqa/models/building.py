"""From settings to a functional Keras model."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
from keras import ops

from keras_vqa.layers import CompactBilinearFusion
from keras_vqa.layers.common import Tensor
from keras_vqa.models import aligned, multiple_choice, open_ended
from keras_vqa.models.parts import Parts, tap
from keras_vqa.settings import Settings
from keras_vqa.settings.tree import CLOSING_STEPS
from keras_vqa.text import Vocabulary

FAMILIES = {
    "gated-tanh": open_ended.gated_tanh,
    "relu": open_ended.relu,
    "mcb": open_ended.mcb,
    "mutan": open_ended.mutan,
    "aligned": aligned.aligned,
    "choice-mlp": multiple_choice.choice_mlp,
}


def build_model(settings: Settings, vocabulary: Vocabulary, feature_width: int) -> keras.Model:
    """A model from a dict of packs to `(packs, questions, answers or choices)` float32 logits.

    The layers named `output`, `fusion`, `question` and `vision` are the siamese taps.
    """
    settings.check()
    parts = Parts(settings, vocabulary, feature_width)
    logits = tap("output", FAMILIES[settings.model.family](parts), dtype="float32")
    return keras.Model(parts.inputs, logits, name="vqa")


def suits_xla(model: keras.Model) -> bool:
    """Whether to compile it. In TensorFlow's XLA, two FFTs at once can deadlock a CPU's threads."""
    has_fft = any(isinstance(x, CompactBilinearFusion) for x in model._flatten_layers())
    return not (has_fft and keras.backend.backend() == "tensorflow")


@contextmanager
def precision(policy: str) -> Iterator[None]:
    """Build layers under a dtype policy, and leave Keras's global one as it was."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def with_attention(model: keras.Model) -> keras.Model:
    """The same model, returning `logits` and whatever attention it has.

    `regions` is `(packs, questions, regions, glimpses)`; `words` is shaped like `tokens`.
    """
    outputs = {"logits": model.output}
    if any(layer.name == "attention" for layer in model.layers):
        maps = model.get_layer("attention").output
        if len(maps) < 4:
            outputs["regions"] = maps[1]
        else:
            outputs |= {"regions": ops.expand_dims(maps[2], -1), "words": maps[3]}
    return keras.Model(model.input, outputs)


def single_question_packs(model: keras.Model, plain: dict[str, Tensor]) -> dict[str, Tensor]:
    """Make each row of a plain batch, with one image and one question, a pack for `model`."""
    packs = {name: ops.expand_dims(plain[name], 1) for name in model.input if name in plain}
    if "previous" in model.input:
        packs["tokens"] = ops.pad(packs["tokens"], ((0, 0), (0, 0), (0, CLOSING_STEPS - 1)))
        step = ops.cumsum(ops.ones_like(packs["tokens"]), axis=-1) - 1
        packs["previous"] = ops.where(ops.greater(packs["tokens"], 0), step - 1, -1)
    if "tokens" in packs:
        packs["question_index"] = ops.cast(ops.greater(packs["tokens"], 0), "int32") - 1
        packs["image_index"] = ops.zeros_like(ops.max(packs["tokens"], axis=-1))
    return packs


def with_plain_inputs(model: keras.Model) -> keras.Model:
    """The same model for plain batches, returning `(batch, answers)`.

    It reads `tokens` `(batch, time)`, padded with 0 on the right, `regions`
    `(batch, regions, width)` and `region_mask`, or whichever other inputs the model has.
    """
    plain = {
        name: keras.Input(tensor.shape[2:], dtype=tensor.dtype, name=name)
        for name, tensor in model.input.items()
        if name not in ("image_index", "question_index", "previous")
    }
    return keras.Model(plain, ops.squeeze(model(single_question_packs(model, plain)), axis=1))
