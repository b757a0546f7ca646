"""From batches to ranked answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np

from keras_vqa.answering.ranking import Blend, best_columns, rank
from keras_vqa.batches import Batches
from keras_vqa.batches.serving import one_ahead
from keras_vqa.layers.fusions import suits_xla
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


def rank_batch(
    numbers: np.ndarray,
    log_confidences: np.ndarray,
    batches: Batches,
    vocabulary: Vocabulary,
    top: int,
    blend: Blend | None = None,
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
        question, reading = batches.questions[number], batches.reading(number) if blend else None
        if question.choices or reading:
            every = np.exp(rows[row], dtype="float64")
            rankings[number] = rank(question, every, vocabulary, top, reading, blend)
        else:
            names = (vocabulary.answers[at] for at in columns)
            rankings[number] = list(map(Candidate, names, confidences[row]))
    return rankings


def rank_batches(
    model: keras.Model,
    batches: Batches,
    vocabulary: Vocabulary,
    top: int,
    blend: Blend | None = None,
) -> list[Ranking]:
    """Every question's best answers in order, from a model that returns log-confidences."""
    rankings: dict[int, Ranking] = {}
    for numbers, outputs in batch_outputs(model, batches):
        rankings |= rank_batch(numbers, outputs, batches, vocabulary, top, blend)
    return [rankings[number] for number in range(len(rankings))]
