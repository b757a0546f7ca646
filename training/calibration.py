"""Making a confidence the chance of being right, from questions that a model did not train on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import keras
import numpy as np
from keras import ops

from keras_vqa.answering.prediction import batch_outputs
from keras_vqa.answering.ranking import Blend, own_share, rank
from keras_vqa.batches import Batches
from keras_vqa.models.adapter import MIXING, USUAL_SHARE, set_adapter_share
from keras_vqa.models.outputs import log_confidences
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

_TEMPERATURES = 2 ** np.linspace(-1, 3, 33)
_FACTORS = 2.0 ** np.arange(-5, 7)
_SHARES = (0.15, 0.35, 0.5, USUAL_SHARE, 0.8, 1.0)
_CALIBRATED_ON = range(30, 4096)  # Fewer questions say too little, and more add nothing.


class Calibration(NamedTuple):
    """What is chosen on held-out questions, after training.

    Attributes:
        temperature: Divides the logits (Guo et al., 2017).
        share: The adapter's, against the family's; None where there is none to choose.
    """

    temperature: float
    blend: Blend
    share: float | None = None

    def apply(self, model: keras.Model) -> None:
        """Give a model the part that lies in its weights."""
        if self.share is not None:
            set_adapter_share(model, self.share)


class Validated(Protocol):
    """A trained model that returns logits, and questions that it did not train on."""

    candidate: keras.Model
    vocabulary: Vocabulary

    @property
    def batches(self) -> Batches: ...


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


def calibrate(held_out: Sequence[Validated], settings: Settings) -> Calibration:
    """The calibration with the best Brier score on the top answer, which rewards both being right
    and knowing when. With too few questions, one that changes nothing."""
    new_answers = settings.adapter.new_answers
    if sum(len(each.batches.questions) for each in held_out) < _CALIBRATED_ON.start:
        return Calibration(1.0, Blend(new=float(new_answers)))
    has_adapter = any(layer.name == MIXING for layer in held_out[0].candidate.layers)

    def fitted(share: float | None) -> tuple[float, Calibration]:
        for each in held_out:
            Calibration(1, Blend(), share).apply(each.candidate)
        cost, temperature, blend = best_fit(
            [x for h in held_out for x in _outcomes(h)], new_answers
        )
        moved = 0 if share is None else (share - USUAL_SHARE) ** 2
        return cost + 4 * moved, Calibration(temperature, blend, share)

    shares = _SHARES if has_adapter and settings.adapter.share is None else [None]
    return min(map(fitted, shares))[1]


def _outcomes(held_out: Validated) -> list[Outcome]:
    model, batches, vocabulary = held_out.candidate, held_out.batches, held_out.vocabulary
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
        return Outcome(
            np.array([c for _, c in best]), np.array([worth[a] for a, _ in best]), nothing
        )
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


def best_fit(held_out: Sequence[Outcome], new_answers: bool) -> tuple[float, float, Blend]:
    """The least cost, and the temperature and blend that have it."""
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
    return costs(blend).min(), round(float(_TEMPERATURES[costs(blend).argmin()]), 3), blend
