"""Each benchmark's rules: which answers are the same, and what an answer is worth."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import repeat
from statistics import fmean
from typing import Any

from keras_vqa.questions.cells import whole
from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.scoring.intervals import interval
from keras_vqa.scoring.vqa import normalize_answer, vizwiz_accuracy, vote_score, vqa_accuracy
from keras_vqa.scoring.wups import items, load_wordnet, wups


class Scorer:
    """Exact match with any listed answer, ignoring case, spacing and the `.0` of `2.0`."""

    def key(self, answer: str) -> str:
        """Answers with one key are one class."""
        return whole(unicodedata.normalize("NFC", " ".join(answer.casefold().split())))

    def votes(self, question: Question) -> Counter[str]:
        return Counter(map(self.key, question.answers))

    def worth(self, matches: int, votes: int) -> float:
        """The training target of an answer that got `matches` of the votes."""
        return 1.0

    def accuracy(self, prediction: str, question: Question) -> float:
        return float(self.key(prediction) in self.votes(question))

    def further_scores(self, predictions: Sequence[str], questions: QuestionSet) -> dict[str, Any]:
        return {}


class WeightedScorer(Scorer):
    """An answer is worth the weight that the file gives it, counted as votes out of 10,000."""

    _FULL = 10_000

    def votes(self, question: Question) -> Counter[str]:
        votes: Counter[str] = Counter()
        for answer, weight in zip(question.answers, question.weights or repeat(1), strict=False):
            votes |= Counter({self.key(answer): max(1, round(weight * self._FULL))})
        return votes

    def worth(self, matches: int, votes: int) -> float:
        return matches / self._FULL

    def accuracy(self, prediction: str, question: Question) -> float:
        return self.votes(question)[self.key(prediction)] / self._FULL


class VqaScorer(Scorer):
    """An answer is worth a third for each person who gave it."""

    def key(self, answer: str) -> str:
        return normalize_answer(answer)

    def worth(self, matches: int, votes: int) -> float:
        return vote_score(matches, votes) if votes > 1 else 1.0  # Visual Genome has one vote.

    def accuracy(self, prediction: str, question: Question) -> float:
        return vqa_accuracy(prediction, question.answers)


class VizWizScorer(VqaScorer):
    """VQA's votes, but only the prediction is normalised."""

    def accuracy(self, prediction: str, question: Question) -> float:
        return vizwiz_accuracy(prediction, question.answers)


class DaquarScorer(Scorer):
    """An answer is a set of items."""

    def key(self, answer: str) -> str:
        return ", ".join(sorted(set(items(answer))))

    def further_scores(self, predictions: Sequence[str], questions: QuestionSet) -> dict[str, Any]:
        pairs = list(zip(predictions, questions, strict=True))
        single = [(p, q) for p, q in pairs if len(set(items(q.answers[0]))) == 1]

        def soft_scores(chosen: list[tuple[str, Question]]) -> dict[str, Any]:
            return {
                f"wups_{threshold}": percent([wups(p, q.answers[0], threshold) for p, q in chosen])
                for threshold in ((0.9, 0.0) if load_wordnet() else ())
            }

        scores = soft_scores(pairs)
        if single:
            each = [self.accuracy(*pair) for pair in single]
            scores["single_item"] = _summary(each, [q for _, q in single]) | soft_scores(single)
        return scores


SCORERS = {
    "exact": Scorer(),
    "weighted": WeightedScorer(),
    "vqa": VqaScorer(),
    "vizwiz": VizWizScorer(),
    "daquar": DaquarScorer(),
}


def percent(values: Sequence[float]) -> float:
    """The mean of scores from 0 to 1, in percent."""
    return round(100 * fmean(values), 2)


def accuracies(predictions: Sequence[str], questions: QuestionSet) -> list[float]:
    """Each question's score, from 0 to 1."""
    questions.require_answers()
    accuracy = SCORERS[questions.scorer].accuracy
    return [accuracy(*pair) for pair in zip(predictions, questions, strict=True)]


def score_answers(predictions: Sequence[str], questions: QuestionSet) -> dict[str, Any]:
    """Percentages for one prediction per question.

    Returns:
        `accuracy`, its 95 % `interval` and the number of `questions`; `by_...` and
        `interval_by_...` for each kind of type; and `skipped`, if questions were left out.
    """
    each = accuracies(predictions, questions)
    scores = _summary(each, questions.questions)
    if questions.skipped:
        scores["skipped"] = questions.skipped
    scores |= SCORERS[questions.scorer].further_scores(predictions, questions)
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, question in enumerate(questions):
        for kind, label in question.types.items():
            groups[kind][label].append(position)
    for kind, labels in groups.items():
        parts = {
            label: _summary([each[at] for at in places], [questions[at] for at in places])
            for label, places in sorted(labels.items())
        }
        scores[f"by_{kind}"] = {label: part["accuracy"] for label, part in parts.items()}
        scores[f"interval_by_{kind}"] = {label: part["interval"] for label, part in parts.items()}
    return scores


def _summary(values: Sequence[float], questions: Sequence[Question]) -> dict[str, Any]:
    return {
        "accuracy": percent(values),
        "interval": interval(values, questions),
        "questions": len(values),
    }
