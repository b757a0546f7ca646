"""The figures behind a report."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring import SCORERS, Candidate, Ranking, accuracies
from keras_vqa.scoring.scorers import percent
from keras_vqa.text import Vocabulary, tokenize

_MOST_GROUPS = 20
_THRESHOLDS = (0, 10, 25, 50, 75, 90, 99, 99.9)


@dataclass(frozen=True)
class Outcome:
    """One question, the model's top answer, and what that scored from 0 to 1."""

    question: Question
    predicted: Candidate
    accuracy: float

    @property
    def truth(self) -> str:
        return Counter(self.question.answers).most_common(1)[0][0]


def outcomes(questions: QuestionSet, rankings: Sequence[Ranking]) -> list[Outcome]:
    best = [ranking[0] for ranking in rankings]
    scores = accuracies([candidate.answer for candidate in best], questions)
    return [Outcome(*row) for row in zip(questions, best, scores, strict=True)]


def majority_accuracies(questions: QuestionSet, vocabulary: Vocabulary) -> list[float]:
    """Always giving training's commonest answer; for multiple choice, guessing."""
    if vocabulary.answers:
        return accuracies([vocabulary.answers[0]] * len(questions), questions)
    accuracy = SCORERS[questions.scorer].accuracy
    return [float(np.mean([accuracy(choice, q) for choice in q.choices])) for q in questions]


def with_shuffled_photos(questions: QuestionSet) -> QuestionSet:
    """Each photo's questions are put to another photo."""
    images = random.Random(0).sample(questions.images, len(questions.images))
    other = dict(zip(images, images[1:] + images[:1], strict=True))
    return questions.holding(replace(q, image=other[q.image]) for q in questions)


def by_type(
    questions: QuestionSet, columns: Sequence[Sequence[float]]
) -> dict[str, list[tuple[str, int, list[float]]]]:
    """For each kind of type, its largest groups: label, size and each column's percentage.

    Questions without types are grouped by their first two words.
    """
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, question in enumerate(questions):
        types = question.types or {"opening words": " ".join(tokenize(question.text)[:2])}
        for kind, label in types.items():
            groups[kind.replace("_", " ")][label].append(position)
    return {
        kind: [
            (label, len(members), [percent([column[at] for at in members]) for column in columns])
            for label, members in sorted(labels.items(), key=lambda x: -len(x[1]))[:_MOST_GROUPS]
        ]
        for kind, labels in groups.items()
    }


def confusions(
    results: Sequence[Outcome], scorer: str, count: int = 12
) -> list[tuple[str, str, int]]:
    """The commonest `(truth, prediction, times)` among wrong answers."""
    key = SCORERS[scorer].key
    pairs = Counter((key(r.truth), key(r.predicted.answer)) for r in results if r.accuracy == 0)
    return [(*pair, times) for pair, times in pairs.most_common(count)]


def coverage_curve(results: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the most confident answer down: threshold, share answered and accuracy, in percent."""
    ordered = sorted(results, key=lambda result: -result.predicted.score)
    thresholds = np.array([result.predicted.score for result in ordered])
    answered = np.arange(1, len(ordered) + 1)
    accuracy = np.cumsum([result.accuracy for result in ordered]) / answered
    ends = np.append(thresholds[1:] != thresholds[:-1], True)  # A threshold cannot split a tie.
    return 100 * thresholds[ends], 100 * answered[ends] / len(ordered), 100 * accuracy[ends]


def at_round_thresholds(curve: tuple[np.ndarray, ...]) -> list[tuple[float, float, float]]:
    """Points of a `coverage_curve` whose thresholds can be typed in, each answering fewer."""
    rows: dict[int, tuple[float, float, float]] = {}
    for threshold in _THRESHOLDS:
        if reached := int(np.count_nonzero(curve[0] >= threshold)):
            rows.setdefault(reached, (threshold, curve[1][reached - 1], curve[2][reached - 1]))
    return list(rows.values())


def most_confident(results: Sequence[Outcome], count: int = 8) -> list[Outcome]:
    """A varied few: no photo twice, and no answer more than twice."""
    chosen: dict[str, Outcome] = {}
    times: Counter[str] = Counter()
    for result in sorted(results, key=lambda result: -result.predicted.score):
        if result.question.image not in chosen and times[result.predicted.answer] < 2:
            chosen[result.question.image] = result
            times[result.predicted.answer] += 1
    return list(chosen.values())[:count]
