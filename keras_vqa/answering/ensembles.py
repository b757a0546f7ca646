"""Averaging several runs."""

import tempfile
from collections.abc import Sequence

import numpy as np

from keras_vqa.answering.prediction import batch_logits, probabilities, rank
from keras_vqa.answering.run import Run
from keras_vqa.errors import InputError
from keras_vqa.features import Features, Images
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.scoring import SCORERS, Ranking
from keras_vqa.text import Vocabulary


def predict_together(
    runs: Sequence[Run],
    questions: Questions,
    *,
    images: Images = None,
    features: Features = None,
    top: int = 5,
) -> list[Ranking]:
    """Rank answers by the runs' mean probability. A run gives 0 to an answer that it lacks."""
    questions = as_questions(questions)
    if len(runs) == 1:
        return runs[0].predict(questions, images=images, features=features, top=top)
    if len({run.settings.scores_choices for run in runs}) > 1:
        raise InputError("Multiple-choice and open-ended runs cannot be averaged together.")
    key = SCORERS[questions.scorer].key
    spellings: dict[str, str] = {}
    for answer in (answer for run in runs for answer in run.vocabulary.answers):
        spellings.setdefault(key(answer), answer)
    union = Vocabulary([], list(spellings.values()), questions.scorer)
    width = len(union.answers) or max(len(question.choices) for question in questions)
    # On disk: VQA's test set has over a billion scores.
    with tempfile.TemporaryFile() as file:
        total = np.memmap(file, "float32", "w+", shape=(len(questions), max(1, width)))
        for run in runs:
            columns = np.array([union.answer_id(a) for a in run.vocabulary.answers] or range(width))
            for numbers, logits in batch_logits(
                run.model, run.batches(questions, images, features)
            ):
                shares = probabilities(logits, run.settings) / len(runs)
                np.add.at(total, (numbers[:, None], columns), shares.astype("float32"))
        return [
            rank(q, np.asarray(row), union, top) for q, row in zip(questions, total, strict=True)
        ]
