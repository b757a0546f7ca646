"""From one question's confidences to its best answers."""

import math
from typing import NamedTuple

import numpy as np

from keras_vqa.questions.records import Question
from keras_vqa.reading.reader import Reading
from keras_vqa.scoring.rankings import Candidate, Ranking
from keras_vqa.text.vocabulary import Vocabulary


class Blend(NamedTuple):
    """How far a run trusts the pretrained model's own answer: a factor on its odds.

    Attributes:
        known: Where that is one of the training answers.
        new: Where it is not. At 0, the run keeps to the training answers, also among choices.
    """

    known: float = 1.0
    new: float = 1.0


def own_share(probability: np.ndarray | float, factor: np.ndarray | float) -> np.ndarray | float:
    """The confidence that the pretrained model's answer takes. The trained model has the rest."""
    return factor * probability / np.maximum(factor * probability + 1 - probability, 1e-30)


def best_columns(scores: np.ndarray, top: int) -> np.ndarray:
    """Where the `top` highest scores are along the last axis, best first."""
    if top == 1:
        return scores.argmax(axis=-1)[..., None]
    top = min(top, scores.shape[-1])
    best = np.argpartition(scores, -top)[..., -top:]
    order = np.lexsort((best, -np.take_along_axis(scores, best, axis=-1)))
    return np.take_along_axis(best, order, axis=-1)


def rank(
    question: Question,
    confidences: np.ndarray,
    vocabulary: Vocabulary,
    top: int,
    reading: Reading | None = None,
    blend: Blend | None = None,
) -> Ranking:
    """The best answers, given a confidence in each of the vocabulary's or else in each choice.

    Args:
        reading, blend: What a pretrained model made of the question, and how far to trust it.
            An untrained run, which has no words, goes by those alone.
    """
    confidences = confidences if vocabulary.words else confidences[:0]
    if question.choices:
        names = list(question.choices)
        offered = reading if blend and blend.new else None
        confidences = _among_choices(question, confidences, vocabulary, offered)
    elif reading and blend:
        names, confidences = _with_own_answer(confidences, vocabulary, reading, blend)
    else:
        names = vocabulary.answers
    return [Candidate(names[at], float(confidences[at])) for at in best_columns(confidences, top)]


def _among_choices(
    question: Question, confidences: np.ndarray, vocabulary: Vocabulary, reading: Reading | None
) -> np.ndarray:
    """The choices share a confidence of 1, unless one that may be right cannot be scored."""
    if len(confidences) and not vocabulary.answers:
        return _shares(confidences[: len(question.choices)])
    known = [vocabulary.answer_id(choice) for choice in question.choices]
    confidences = np.array([0.0 if at is None else confidences[at] for at in known])
    if None not in known:
        return _shares(confidences)
    if reading is None:
        return confidences
    # What the trained model gave to answers that are not on offer goes by the choices' text.
    by_text = reading.choice_log_probabilities.astype("float64")
    return confidences + max(0, 1 - confidences.sum()) * _shares(np.exp(by_text - by_text.max()))


def _with_own_answer(
    confidences: np.ndarray, vocabulary: Vocabulary, reading: Reading, blend: Blend
) -> tuple[list[str], np.ndarray]:
    own = vocabulary.closest_answer_id(reading.answer)
    factor = blend.new if own is None else blend.known
    if not factor:
        return vocabulary.answers, confidences
    share = own_share(math.exp(reading.log_probability), factor)
    confidences = (1 - share) * confidences
    if own is None:
        return [*vocabulary.answers, reading.answer], np.append(confidences, share)
    confidences[own] += share
    return vocabulary.answers, confidences


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / amounts.sum() if amounts.any() else amounts
