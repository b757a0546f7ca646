"""From batches to ranked answers."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_vqa.batches import Batches
from keras_vqa.batches.serving import one_ahead
from keras_vqa.models.building import suits_xla
from keras_vqa.questions import Question
from keras_vqa.scoring import Candidate, Ranking
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary


class WithDropout(keras.Model):
    """Predicts with dropout left on, as in Table 3 of Fang et al."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False)
        self.model, self.built = model, True
        self.jit_compile = suits_xla(model)

    def call(self, inputs: Any) -> Any:
        return self.model(inputs, training=True)


def batch_logits(model: keras.Model, batches: Batches) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each batch, its questions' numbers and their logits."""
    inputs = one_ahead(lambda step: batches.inputs(batches.layout(step)), len(batches))
    for step, batch in enumerate(inputs):
        numbers = batches.layout(step).questions
        yield numbers[numbers >= 0], model.predict_on_batch(batch)[numbers >= 0]


def probabilities(
    logits: np.ndarray, settings: Settings, columns: np.ndarray | None = None
) -> np.ndarray:
    """Of all the answers, or of just the `columns` along the last axis."""
    chosen = logits if columns is None else np.take_along_axis(logits, columns, axis=-1)
    wide = chosen.astype("float64")  # In float32, confident answers would tie at 1.
    if settings.loss == "sigmoid":
        return 1 / (1 + np.exp(-wide.clip(-700)))
    peak = logits.max(axis=-1, keepdims=True)
    return np.exp(wide - peak) / np.exp(logits - peak).sum(axis=-1, keepdims=True, dtype="float64")


def best_columns(scores: np.ndarray, top: int) -> np.ndarray:
    """Where the `top` highest scores are along the last axis, best first."""
    if top == 1:
        return scores.argmax(axis=-1)[..., None]
    top = min(top, scores.shape[-1])
    best = np.argpartition(scores, -top)[..., -top:]
    order = np.lexsort((best, -np.take_along_axis(scores, best, axis=-1)))
    return np.take_along_axis(best, order, axis=-1)


def rank(question: Question, scores: np.ndarray, vocabulary: Vocabulary, top: int) -> Ranking:
    """The best answers, given a score for each of the vocabulary's or, if it has none, each choice.

    An open-ended model that is given choices picks among them.
    """
    names = question.choices or vocabulary.answers
    if question.choices and vocabulary.answers:
        known = map(vocabulary.answer_id, question.choices)
        scores = np.array([0.0 if at is None else scores[at] for at in known])
    if question.choices:
        scores = scores[: len(names)]
        scores = scores / scores.sum() if scores.sum() else np.full(len(names), 1 / len(names))
    return [Candidate(names[at], float(scores[at])) for at in best_columns(scores, top)]


def rank_batches(
    model: keras.Model, batches: Batches, vocabulary: Vocabulary, top: int
) -> list[Ranking]:
    """Every question's best answers, in the questions' order."""
    rankings: list[Ranking] = [[]] * len(batches.questions)
    for numbers, logits in batch_logits(model, batches):
        best = best_columns(logits, top)
        shares = probabilities(logits, batches.settings, best).tolist()
        for row, number in enumerate(numbers.tolist()):
            if (question := batches.questions[number]).choices:
                scores = probabilities(logits[row], batches.settings)
                rankings[number] = rank(question, scores, vocabulary, top)
            else:
                names = (vocabulary.answers[at] for at in best[row].tolist())
                rankings[number] = list(map(Candidate, names, shares[row]))
    return rankings
