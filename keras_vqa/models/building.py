"""From settings to a functional Keras model, and other views of any model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import keras
from keras import ops

from keras_vqa.errors import InputError
from keras_vqa.inputs import CLOSING_STEPS, IMAGE_INPUTS, INPUTS, Signature, named_inputs
from keras_vqa.layers.common import Tensor
from keras_vqa.models.adapter import with_adapter
from keras_vqa.models.families import family_of
from keras_vqa.models.images import hide_image
from keras_vqa.models.taps import tap
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

Sizes = Mapping[str, int] | None


def family_signature(settings: Settings, feature_width: int, reading: Sizes = None) -> Signature:
    """What the built-in model of these settings reads.

    Args:
        reading: The sizes of that input, if the backbone gives it.
    """
    names, sizes = family_of(settings).input_names(settings), {"width": feature_width}
    # The adapter sees the photo, and scores the training answers.
    can_adapt = settings.model.inputs == "all" and "choices" not in names
    if reading and can_adapt and settings.adapter.units:
        return Signature((*names, "reading"), True, sizes | dict(reading))
    return Signature(names, True, sizes)


def build_family(
    settings: Settings, vocabulary: Vocabulary, feature_width: int, reading: Sizes = None
) -> keras.Model:
    """A built-in model, from packs to a dict of `logits` and whatever attention it has."""
    settings.check()
    inputs = family_signature(settings, feature_width, reading).keras_inputs("float16")
    if settings.model.inputs == "answer" and "choices" not in inputs:
        raise InputError("`model.inputs=answer` needs a visual7w preset.")
    is_blind = settings.model.inputs != "all"
    outputs = family_of(settings).build(
        hide_image(inputs) if is_blind else inputs, settings, vocabulary
    )
    attention = {} if is_blind else {name: x for name, x in outputs.items() if x is not None}
    logits = outputs["logits"]
    if "reading" in inputs:
        logits = with_adapter(logits, inputs, settings, vocabulary)
    logits = tap("output", logits, dtype="float32")
    return keras.Model(inputs, attention | {"logits": logits}, name="vqa")


def build_model(settings: Settings, vocabulary: Vocabulary, feature_width: int) -> keras.Model:
    """A built-in model, from a dict of packs to `(packs, questions, answers)` float32 logits.

    The layers named `output`, `fusion`, `question` and `vision` are the ones that a
    `SiameseModel` can be asked to pull together. It has no adapter: only `train` can start one.

    Example:
        >>> import keras_vqa
        >>> vocabulary = Vocabulary(["<padding>", "<unknown>", "what"], ["cat", "dog"], "exact")
        >>> build_model(keras_vqa.preset("small"), vocabulary, feature_width=384).output.shape
        (None, None, 2)
    """
    return logits_only(build_family(settings, vocabulary, feature_width))


def logits_only(model: keras.Model) -> keras.Model:
    """The model without its attention outputs. The two share their weights."""
    return keras.Model(model.input, model.output["logits"], name=model.name)


@contextmanager
def precision(policy: str) -> Iterator[None]:
    """Build layers under a dtype policy, and leave Keras's global one as it was."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def call_on_groups(model: keras.Model, groups: dict[str, Tensor]) -> Tensor:
    """Call a model on several questions about each image, for `(images, questions, answers)`.

    An image's inputs have a row for each image, and the others `(images, questions, ...)`.
    For a model that reads packs, each group is a pack, with a lane for each question.
    """
    signature = Signature.of(model)
    seen = {name: groups[name] for name in IMAGE_INPUTS if name in signature}
    asked = {name: groups[name] for name in INPUTS if name in signature and name not in seen}
    if not signature.packed:
        count = ops.shape(next(iter(asked.values())))[1] if asked else 1
        rows = {name: ops.repeat(x, count, axis=0) for name, x in seen.items()}
        rows |= {name: ops.reshape(x, (-1, *ops.shape(x)[2:])) for name, x in asked.items()}
        scores = model(rows)
        return ops.reshape(scores, (-1, count, ops.shape(scores)[-1]))
    packs = asked | {name: ops.expand_dims(x, 1) for name, x in seen.items()}
    if "tokens" in packs:
        if "previous" in signature:
            packs["tokens"] = ops.pad(packs["tokens"], ((0, 0), (0, 0), (0, CLOSING_STEPS - 1)))
        is_word, ones = ops.greater(packs["tokens"], 0), ops.ones_like(packs["tokens"])
        lane, step = (ops.cumsum(ones, axis=axis) - 1 for axis in (1, 2))
        packs["question_index"] = ops.where(is_word, lane, -1)
        packs["image_index"] = ops.zeros_like(ops.max(ones, axis=2))
        if "previous" in signature:
            before = lane * ops.sum(ones, axis=2, keepdims=True) + step - 1
            packs["previous"] = ops.where(ops.logical_and(is_word, step > 0), before, -1)
    return model(packs)


def call_on_rows(model: keras.Model, rows: dict[str, Tensor]) -> Tensor:
    """Call a model on a row for each question."""
    signature = Signature.of(model)
    inputs = {name: rows[name] for name in signature.names if name in rows}
    if not signature.packed:
        return model(inputs)
    groups = {n: x if n in IMAGE_INPUTS else ops.expand_dims(x, 1) for n, x in inputs.items()}
    return call_on_groups(model, groups)[:, 0]  # In a graph, the size of that axis can be unknown.


def with_plain_inputs(model: keras.Model) -> keras.Model:
    """The same model for plain batches, returning `(batch, answers)`.

    It reads `tokens` `(batch, time)`, padded with 0 on the right, `regions`
    `(batch, regions, width)` and `region_mask`, or whichever other inputs the model has.
    """
    names = tuple(name for name in named_inputs(model) if name in INPUTS)
    rows = replace(Signature.of(model), names=names, packed=False).keras_inputs("float16")
    return keras.Model(rows, call_on_rows(model, rows))
