"""What any model's outputs mean: logits, confidences and attention."""

import re

import keras
from keras import ops

from keras_vqa.errors import InputError
from keras_vqa.inputs import Signature, named_inputs, unwrapped
from keras_vqa.layers.common import Tensor

ATTENTION = ("region_attention", "word_attention")

_TINY = 1e-30
_IMPOSSIBLE = -1e4


def with_named_outputs(model: keras.Model, num_answers: int) -> keras.Model:
    """A user's model as a run holds it: a dict of inputs, and a dict of `logits` and attention."""
    model = unwrapped(model)
    signature, scores = Signature.of(model), _scores(model)
    count = scores.shape[-1]
    if len(scores.shape) != 2 + signature.packed or (
        "choices" not in signature and count != num_answers
    ):
        wanted = "choices" if "choices" in signature else num_answers
        raise InputError(
            f"The model's output must have the shape (batch, {wanted}), with a score for each "
            f"of `preprocessor.vocabulary.answers` or each choice. Received: {scores.shape}"
        )
    logits, activation = ops.cast(scores, "float32"), _last_activation(model)
    if activation == "softmax":
        logits = ops.log(logits + _TINY)
    elif activation == "sigmoid":
        logits = ops.log(logits + _TINY) - ops.log(1 - logits + _TINY)
    named = model.output if isinstance(getattr(model, "output", None), dict) else {}
    attention = {name: named[name] for name in ATTENTION if name in named}
    return keras.Model(named_inputs(model), {"logits": logits, **attention}, name=model.name)


def implied_loss(model: keras.Model, otherwise: str) -> str:
    """`sigmoid` or `softmax`, as a user's model shows by its last layer or its compiled loss."""
    name = _loss_name(model)
    if re.search("binary|^bce$|soft_score", name):
        otherwise = "sigmoid"
    elif re.search("categorical|softmax", name):
        otherwise = "softmax"
    named_inputs(model)  # Says why, if the model has no graph to look at.
    return _last_activation(unwrapped(model)) or otherwise


def takes_answer_ids(model: keras.Model) -> bool:
    """Whether it is compiled with a loss that wants each answer's id, not a row of scores."""
    return "sparse" in _loss_name(model)


def log_confidences(
    logits: Tensor, choices: Tensor | None, loss: str, temperature: float
) -> Tensor:
    """The logarithm of the confidence in each answer, which keeps confident ones from tying.

    Args:
        choices: The model's input of that name, if any. The choices share a confidence of 1.
    """
    scores = logits / temperature
    if loss == "sigmoid":
        scores = ops.log_sigmoid(scores)
    if choices is not None:
        scores = ops.where(ops.any(choices, axis=-1), scores, _IMPOSSIBLE)
    elif loss == "sigmoid":
        return scores
    return ops.log_softmax(scores, axis=-1)


def _scores(model: keras.Model) -> Tensor:
    named = getattr(model, "output", None)
    if isinstance(named, dict) and "logits" in named:
        return named["logits"]
    if len(model.outputs) > 1:
        raise InputError(
            "A model with several outputs must return a dict with `logits`, and optionally "
            f"{' and '.join(ATTENTION)}. Received: {named}"
        )
    return model.outputs[0]


def _last_activation(model: keras.Model) -> str | None:
    """`softmax` or `sigmoid`, if the model returns probabilities rather than logits."""
    scores = _scores(model)
    if isinstance(model, keras.Sequential):
        last = model.layers[-1]
    else:
        last = next((x for x in model.operations if getattr(x, "output", None) is scores), None)
    if isinstance(last, keras.Model) and getattr(last, "outputs", None):
        return _last_activation(last)
    # A layer has an `activation` or is named for one, as is the operation `keras.ops.softmax`.
    kind = getattr(last, "activation", type(last))
    name = (kind if isinstance(kind, str) else getattr(kind, "__name__", "")).lower()
    return name if name in ("softmax", "sigmoid") else None


def _loss_name(model: keras.Model) -> str:
    loss = getattr(model, "loss", None)
    loss = loss.get("logits") if isinstance(loss, dict) else loss
    return str(getattr(loss, "name", None) or getattr(loss, "__name__", loss)).lower()
