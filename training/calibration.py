"""Making a confidence the chance of being right, from questions that a model did not train on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from keras_vqa.answering.prediction import batch_outputs
from keras_vqa.answering.ranking import Blend, own_share, rank
from keras_vqa.batches import Batches
from keras_vqa.models.outputs import log_confidences
from keras_vqa.scoring import SCORERS
from keras_vqa.text import Vocabulary

_TEMPERATURES = 2 ** np.linspace(-1, 3, 33)
_FACTORS = 2.0 ** np.arange(-5, 7)
_CALIBRATED_ON = range(30, 4096)  # Fewer questions say too little, and more add nothing.


@dataclass(frozen=True)
class Outcome:
    """A trained model's best answer to one question, beside the pretrained model's own.

    Attributes:
        confidence, own_confidence: The trained model's in each of the two, at each temperature.
        worth, own_worth: What each scores, from 0 to 1.
        own_probability: The pretrained model's in its own answer; 0 where that has no say.
        is_new: Whether that is none of the training answers.
    """

    confidence: np.ndarray
    worth: np.ndarray
    own_confidence: np.ndarray
    own_worth: float = 0.0
    own_probability: float = 0.0
    is_new: bool = False


def outcomes(model: keras.Model, batches: Batches, vocabulary: Vocabulary) -> list[Outcome]:
    """Of a model that returns logits, on enough of some held-out questions."""
    found: list[Outcome] = []
    for step, (numbers, logits) in enumerate(batch_outputs(model, batches)):
        real, choices = numbers >= 0, batches.choices(batches.layout(step))
        choices = None if choices is None else choices[real][:, None]
        cooled = logits[real][:, None] / _TEMPERATURES[:, None].astype("float32")
        scores = log_confidences(cooled, choices, batches.settings.loss, temperature=1)
        for number, each in zip(numbers[real], np.exp(ops.convert_to_numpy(scores)), strict=True):
            found.append(_outcome(each, number, batches, vocabulary))
        if len(found) > _CALIBRATED_ON.stop:
            break
    return found


def _outcome(
    confidences: np.ndarray, number: int, batches: Batches, vocabulary: Vocabulary
) -> Outcome:
    question, nothing = batches.questions[number], np.zeros(len(_TEMPERATURES))
    reading, score = batches.reading(number), SCORERS[batches.questions.scorer].accuracy
    if question.choices:
        blend = Blend(new=batches.settings.adapter.new_answers)
        best = [rank(question, row, vocabulary, 1, reading, blend)[0] for row in confidences]
        worth = {answer: score(answer, question) for answer, _ in best}
        return Outcome(np.array([c for _, c in best]), np.array([worth[a] for a, _ in best]), nothing)
    top = confidences[0].argmax()
    trained = confidences[:, top].copy(), nothing + score(vocabulary.answers[top], question)
    if reading is None:
        return Outcome(*trained, nothing)
    own = vocabulary.closest_answer_id(reading.answer)
    return Outcome(
        *trained,
        own_confidence=nothing if own is None else confidences[:, own].copy(),
        own_worth=score(reading.answer if own is None else vocabulary.answers[own], question),
        own_probability=np.exp(reading.log_probability),
        is_new=own is None,
    )


def calibrate(held_out: Sequence[Outcome], new_answers: bool) -> tuple[float, Blend] | None:
    """The divisor of the logits (Guo et al., 2017), and the trust in a pretrained model's own
    answers, with the best Brier score on the top answer. None for too few questions.

    That score rewards both being right and knowing when.
    """
    if len(held_out) < _CALIBRATED_ON.start:
        return None
    confidence, worth, own_confidence, own_worth, own_probability, is_new = (
        np.array([vars(each)[name] for each in held_out]).reshape(len(held_out), -1)
        for name in vars(held_out[0])
    )

    def costs(blend: Blend) -> np.ndarray:
        share = own_share(own_probability, np.where(is_new, blend.new, blend.known))
        trained, own = (1 - share) * confidence, (1 - share) * own_confidence + share
        top, right = np.maximum(trained, own), np.where(own > trained, own_worth, worth)
        # Where it hardly matters, as when every answer is right and confident, stay near 1.
        moved = np.square(np.log(_TEMPERATURES)) + sum(np.log(x) ** 2 for x in blend if x) / 4
        return (top * (top - 2 * right)).sum(axis=0) + 0.1 * moved

    factors = _FACTORS.tolist() if own_probability.any() else [1.0]
    blends = itertools.starmap(Blend, itertools.product(factors, factors if new_answers else [0.0]))
    blend = min(blends, key=lambda each: costs(each).min())
    return round(float(_TEMPERATURES[costs(blend).argmin()]), 3), blend
