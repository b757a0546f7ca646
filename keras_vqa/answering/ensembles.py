"""Averaging several runs."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from keras_vqa.answering.prediction import batch_outputs
from keras_vqa.answering.ranking import rank
from keras_vqa.answering.run import Run
from keras_vqa.console import silenced
from keras_vqa.errors import InputError
from keras_vqa.features import Features, Images
from keras_vqa.questions import QuestionSet
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.scoring import SCORERS, Candidate, Ranking
from keras_vqa.text import Vocabulary

_MERGED_ANSWERS = 50


def predict_together(
    runs: Sequence[Run],
    questions: Questions,
    *,
    images: Images = None,
    features: Features = None,
    top: int = 5,
    verbose: int = 1,
) -> list[Ranking]:
    """Rank answers by the runs' mean confidence. A run gives 0 to an answer that it lacks."""
    if len(runs) == 1:
        return runs[0].predict(
            questions, images=images, features=features, top=top, verbose=verbose
        )
    with silenced(not verbose):
        return _rank_together(runs, as_questions(questions), images, features, top)


def _rank_together(
    runs: Sequence[Run], questions: QuestionSet, images: Images, features: Features, top: int
) -> list[Ranking]:
    if len({"choices" in run.signature for run in runs}) > 1:
        raise InputError("Multiple-choice and open-ended runs cannot be averaged together.")
    key = SCORERS[questions.scorer].key
    if any("reading" in run.signature for run in runs):  # These have no fixed list of answers.
        count = max(top, _MERGED_ANSWERS)
        each = [run.predict(questions, images=images, features=features, top=count) for run in runs]
        return [_merged(rankings, key)[:top] for rankings in zip(*each, strict=True)]
    spellings: dict[str, str] = {}
    for answer in (answer for run in runs for answer in run.vocabulary.answers):
        spellings.setdefault(key(answer), answer)
    union = Vocabulary(runs[0].vocabulary.words, list(spellings.values()), questions.scorer)
    width = len(union.answers) or max(len(question.choices) for question in questions)
    # On disk: VQA's test set has over a billion scores.
    with tempfile.TemporaryFile() as file:
        total = np.memmap(file, "float32", "w+", shape=(len(questions), max(1, width)))
        for run in runs:
            columns = np.array([union.answer_id(a) for a in run.vocabulary.answers] or range(width))
            for numbers, scores in batch_outputs(
                run.scorer, run.batches(questions, images, features)
            ):
                shares = np.exp(scores[numbers >= 0])[:, : len(columns)] / len(runs)
                np.add.at(total, (numbers[numbers >= 0][:, None], columns), shares)
        return [
            rank(q, np.asarray(row), union, top) for q, row in zip(questions, total, strict=True)
        ]


def _merged(rankings: Sequence[Ranking], key: Callable[[str], str]) -> Ranking:
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for answer, score in (candidate for ranking in rankings for candidate in ranking):
        totals.update({spellings.setdefault(key(answer), answer): score / len(rankings)})
    return [Candidate(*pair) for pair in totals.most_common()]
