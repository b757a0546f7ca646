"""Each benchmark's rules: which answers are the same, and what an answer is worth."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.scoring.vqa import normalize_answer, vote_score, vqa_accuracy
from keras_vqa.scoring.wups import items, load_wordnet, wups


class Scorer:
    """Exact match with any listed answer, ignoring case and spacing."""

    def key(self, answer: str) -> str:
        """Answers with one key are one class."""
        return unicodedata.normalize("NFC", " ".join(answer.casefold().split()))

    def votes(self, question: Question) -> Counter[str]:
        return Counter(map(self.key, question.answers))

    def worth(self, matches: int, votes: int) -> float:
        """The training target of an answer that got `matches` of the votes."""
        return 1.0

    def accuracy(self, prediction: str, question: Question) -> float:
        return float(self.key(prediction) in self.votes(question))

    def further_scores(self, predictions: Sequence[str], questions: QuestionSet) -> dict[str, Any]:
        return {}


class VqaScorer(Scorer):
    def key(self, answer: str) -> str:
        return normalize_answer(answer)

    def worth(self, matches: int, votes: int) -> float:
        return vote_score(matches, votes) if votes > 1 else 1.0  # Visual Genome has one vote.

    def accuracy(self, prediction: str, question: Question) -> float:
        return vqa_accuracy(prediction, question.answers)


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
            accuracy = percent([self.accuracy(*pair) for pair in single])
            scores["single_item"] = {"accuracy": accuracy, "questions": len(single)}
            scores["single_item"] |= soft_scores(single)
        return scores


SCORERS = {"exact": Scorer(), "vqa": VqaScorer(), "daquar": DaquarScorer()}


def percent(values: Sequence[float]) -> float:
    return round(100 * fmean(values), 2)


def accuracies(predictions: Sequence[str], questions: QuestionSet) -> list[float]:
    """Each question's score, from 0 to 1."""
    questions.require_answers()
    accuracy = SCORERS[questions.scorer].accuracy
    return [accuracy(*pair) for pair in zip(predictions, questions, strict=True)]


def score_answers(predictions: Sequence[str], questions: QuestionSet) -> dict[str, Any]:
    """Percentages for one prediction per question: `accuracy`, and `by_...` for each type."""
    each = accuracies(predictions, questions)
    groups: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for question, value in zip(questions, each, strict=True):
        for kind, label in question.types.items():
            groups[f"by_{kind}"][label].append(value)
    return {
        "accuracy": percent(each),
        "questions": len(each),
        **SCORERS[questions.scorer].further_scores(predictions, questions),
        **{
            kind: {label: percent(values) for label, values in sorted(labels.items())}
            for kind, labels in groups.items()
        },
    }
