"""The figures behind a report."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring import SCORERS, Candidate, Ranking, accuracies, interval
from keras_vqa.scoring.scorers import percent
from keras_vqa.text import tokenize

_LARGEST_GROUPS, _WORST_GROUPS = 20, 10
_FEWEST_ANSWERED = 20  # Under a suggested threshold; fewer could be right by luck.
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


class Group(NamedTuple):
    """A row of a table by type: each column's percentage, and its interval."""

    label: str
    size: int
    scores: list[float]
    intervals: list[list[float]]


class Threshold(NamedTuple):
    """What answering only at this confidence or more gives. All are percentages."""

    confidence: float
    answered: float
    accuracy: float
    interval: list[float]


def outcomes(questions: QuestionSet, rankings: Sequence[Ranking]) -> list[Outcome]:
    """Score each question's top answer."""
    best = [ranking[0] for ranking in rankings]
    scores = accuracies([candidate.answer for candidate in best], questions)
    return [Outcome(*row) for row in zip(questions, best, scores, strict=True)]


def majority_accuracies(questions: QuestionSet, majority: str | None) -> list[float]:
    """Always giving training's commonest answer; without one, guessing among the choices."""
    if majority is not None:
        return accuracies([majority] * len(questions), questions)
    accuracy = SCORERS[questions.scorer].accuracy
    return [float(np.mean([accuracy(choice, q) for choice in q.choices])) for q in questions]


def with_shuffled_photos(questions: QuestionSet) -> QuestionSet:
    """Each photo's questions are put to another photo."""
    images = random.Random(0).sample(questions.images, len(questions.images))
    other = dict(zip(images, images[1:] + images[:1], strict=True))
    return questions.holding(replace(q, image=other[q.image]) for q in questions)


def by_type(
    questions: QuestionSet, columns: Sequence[Sequence[float]]
) -> dict[str, dict[str, list[Group]]]:
    """For each kind of type: its `largest` groups, the `worst` of the others, and the `rest`.

    Every question is in one of the three. Those without types are grouped by their first two words.
    """
    kinds: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, question in enumerate(questions):
        types = question.types or {"opening words": " ".join(tokenize(question.text)[:2])}
        for kind, label in types.items():
            kinds[kind.replace("_", " ")][label].append(position)

    def group(label: str, members: list[int]) -> Group:
        values = [[column[at] for at in members] for column in columns]
        asked = [questions[at] for at in members]
        intervals = [interval(each, asked) for each in values]
        return Group(label, len(members), list(map(percent, values)), intervals)

    tables = {}
    for kind, members in kinds.items():
        by_size = sorted(members, key=lambda label: -len(members[label]))
        scores = {x: percent([columns[0][at] for at in members[x]]) for x in by_size}
        smaller = sorted(by_size[_LARGEST_GROUPS:], key=scores.__getitem__)
        others = smaller[_WORST_GROUPS:]
        rest = [at for label in others for at in members[label]]
        tables[kind] = {
            "largest": [group(label, members[label]) for label in by_size[:_LARGEST_GROUPS]],
            "worst": [group(label, members[label]) for label in smaller[:_WORST_GROUPS]],
            "rest": [group(f"{len(others):,} more, together", rest)] if others else [],
        }
    return tables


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


def at_round_thresholds(results: Sequence[Outcome]) -> list[Threshold]:
    """Thresholds that can be typed in, each answering fewer questions than the one before."""
    rows: dict[float, Threshold] = {}
    for row in filter(None, (_at(confidence, results) for confidence in _THRESHOLDS)):
        rows.setdefault(row.answered, row)
    return list(rows.values())


def suggested_threshold(results: Sequence[Outcome]) -> Threshold | None:
    """The lowest whole percent of confidence that halves the share of wrong answers, if any."""
    scores, errors = np.array([(100 * r.predicted.score, 1 - r.accuracy) for r in results]).T
    for confidence in range(1, 100) if errors.any() else ():
        kept = errors[scores >= confidence]
        if len(kept) >= _FEWEST_ANSWERED and kept.mean() <= errors.mean() / 2:
            return _at(confidence, results)
    return None


def _at(confidence: float, results: Sequence[Outcome]) -> Threshold | None:
    kept = [r for r in results if 100 * r.predicted.score >= confidence]
    if not kept:
        return None
    values, answered = [r.accuracy for r in kept], 100 * len(kept) / len(results)
    spread = interval(values, [r.question for r in kept])
    return Threshold(confidence, answered, percent(values), spread)


def most_confident(results: Sequence[Outcome], count: int = 8) -> list[Outcome]:
    """A varied few: no photo twice, and no answer more than twice."""
    chosen: dict[str, Outcome] = {}
    times: Counter[str] = Counter()
    for result in sorted(results, key=lambda result: -result.predicted.score):
        if result.question.image not in chosen and times[result.predicted.answer] < 2:
            chosen[result.question.image] = result
            times[result.predicted.answer] += 1
    return list(chosen.values())[:count]
