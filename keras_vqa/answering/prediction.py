"""From batches to ranked answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np

from keras_vqa.batches import Batches
from keras_vqa.batches.serving import one_ahead
from keras_vqa.layers.fusions import suits_xla
from keras_vqa.questions import Question
from keras_vqa.scoring import Candidate, Ranking
from keras_vqa.text import Vocabulary


class WithDropout(keras.Model):
    """Predicts with dropout left on, as in Table 3 of Fang et al."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False)
        self.model, self.built = model, True
        self.jit_compile = suits_xla(model)

    def call(self, inputs: Any) -> Any:
        return self.model(inputs, training=True)

    @contextmanager
    def in_use(self) -> Iterator["WithDropout"]:
        """Afterwards, undoes what training mode has done to a batch normalisation's statistics."""
        before = [(weight, weight.numpy()) for weight in self.model.non_trainable_weights]
        try:
            yield self
        finally:
            for weight, value in before:
                weight.assign(value)


def batch_outputs(model: keras.Model, batches: Batches) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each batch, its slots' question numbers, with -1 where empty, and the model's output."""
    inputs = one_ahead(lambda step: batches.inputs(batches.layout(step)), len(batches))
    for step, batch in enumerate(inputs):
        yield batches.layout(step).questions, model.predict_on_batch(batch)


def best_columns(scores: np.ndarray, top: int) -> np.ndarray:
    """Where the `top` highest scores are along the last axis, best first."""
    if top == 1:
        return scores.argmax(axis=-1)[..., None]
    top = min(top, scores.shape[-1])
    best = np.argpartition(scores, -top)[..., -top:]
    order = np.lexsort((best, -np.take_along_axis(scores, best, axis=-1)))
    return np.take_along_axis(best, order, axis=-1)


def rank(question: Question, confidences: np.ndarray, vocabulary: Vocabulary, top: int) -> Ranking:
    """The best answers, given a confidence in each of the vocabulary's or else in each choice.

    An open-ended model that is given choices picks among them. They share a confidence of 1,
    unless it lacks one of them, which may be the right one.
    """
    names, knows_all = question.choices or vocabulary.answers, True
    if question.choices and vocabulary.answers:
        known = [vocabulary.answer_id(choice) for choice in question.choices]
        confidences = np.array([0.0 if at is None else confidences[at] for at in known])
        knows_all = None not in known
    confidences = confidences[: len(names)]
    if question.choices and knows_all and confidences.any():
        confidences = confidences / confidences.sum()
    return [Candidate(names[at], float(confidences[at])) for at in best_columns(confidences, top)]


def rank_batch(
    numbers: np.ndarray,
    log_confidences: np.ndarray,
    batches: Batches,
    vocabulary: Vocabulary,
    top: int,
) -> dict[int, Ranking]:
    """The best answers to one batch's questions, by their numbers."""
    rows = log_confidences.reshape(numbers.size, -1)
    best = best_columns(rows, top)
    confidences = np.exp(np.take_along_axis(rows, best, axis=-1), dtype="float64").tolist()
    rankings = {}
    for row, (number, columns) in enumerate(
        zip(numbers.ravel().tolist(), best.tolist(), strict=True)
    ):
        if number < 0:
            continue
        if (question := batches.questions[number]).choices:
            rankings[number] = rank(question, np.exp(rows[row], dtype="float64"), vocabulary, top)
        else:
            names = (vocabulary.answers[at] for at in columns)
            rankings[number] = list(map(Candidate, names, confidences[row]))
    return rankings


def rank_batches(
    model: keras.Model, batches: Batches, vocabulary: Vocabulary, top: int
) -> list[Ranking]:
    """Every question's best answers in order, from a model that returns log-confidences."""
    rankings: dict[int, Ranking] = {}
    for numbers, outputs in batch_outputs(model, batches):
        rankings |= rank_batch(numbers, outputs, batches, vocabulary, top)
    return [rankings[number] for number in range(len(rankings))]
