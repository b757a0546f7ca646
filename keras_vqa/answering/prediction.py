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


def probabilities(logits: np.ndarray, settings: Settings) -> np.ndarray:
    wide = logits.astype("float64")  # In float32, confident answers would tie at 1.
    if settings.loss == "sigmoid":
        return 1 / (1 + np.exp(-wide.clip(-700)))
    wide = np.exp(wide - wide.max(axis=-1, keepdims=True))
    return wide / wide.sum(axis=-1, keepdims=True)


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
    top = min(top, len(scores))
    best = np.flatnonzero(scores >= np.partition(scores, -top)[-top])
    best = best[np.argsort(-scores[best], kind="stable")][:top]
    return [Candidate(names[at], float(scores[at])) for at in best]


def rank_batches(
    model: keras.Model, batches: Batches, vocabulary: Vocabulary, top: int
) -> list[Ranking]:
    """Every question's best answers, in the questions' order."""
    rankings: list[Ranking] = [[]] * len(batches.questions)
    for numbers, logits in batch_logits(model, batches):
        best, shares = _top_answers(logits, batches.settings, top)
        for row, number in enumerate(numbers.tolist()):
            if (question := batches.questions[number]).choices:
                scores = probabilities(logits[row], batches.settings)
                rankings[number] = rank(question, scores, vocabulary, top)
            else:
                names = (vocabulary.answers[at] for at in best[row])
                rankings[number] = list(map(Candidate, names, shares[row]))
    return rankings


def _top_answers(logits: np.ndarray, settings: Settings, top: int) -> tuple[Any, Any]:
    """Each row's best columns and their probabilities, without those of all the others."""
    if top == 1:
        best = logits.argmax(axis=1)[:, None]
    else:
        top = min(top, logits.shape[1])
        best = np.argpartition(logits, -top, axis=1)[:, -top:]
        order = np.lexsort((best, -np.take_along_axis(logits, best, axis=1)))
        best = np.take_along_axis(best, order, axis=1)
    kept = np.take_along_axis(logits, best, axis=1)
    if settings.loss == "sigmoid":
        return best.tolist(), probabilities(kept, settings).tolist()
    total = np.exp(logits - kept[:, :1]).sum(axis=1, keepdims=True, dtype="float64")
    return best.tolist(), (np.exp(kept - kept[:, :1], dtype="float64") / total).tolist()
