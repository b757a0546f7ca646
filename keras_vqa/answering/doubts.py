"""Reasons not to trust an answer."""

from collections.abc import Iterable

from keras_vqa.errors import listing
from keras_vqa.questions import Question
from keras_vqa.text import Vocabulary
from keras_vqa.text.vocabulary import UNKNOWN

SURE_FROM = 0.5  # Below this, a calibrated answer is more often wrong than right.


def doubts(
    question: Question, confidence: float, vocabulary: Vocabulary, word_limit: int
) -> list[str]:
    """A sentence for each part of the question that the model could not read, and for a low
    confidence."""

    def unknown(words: Iterable[str]) -> list[str]:
        return [word for word in dict.fromkeys(words) if word not in vocabulary.word_ids]

    found, words = [], vocabulary.split(question.text)
    if words == [UNKNOWN]:
        found.append("The question has no words.")
    if strange := unknown(words[:word_limit]):
        found.append(f"The model never saw these words in training: {_quoted(strange)}.")
    if len(words) > word_limit:
        found.append(
            f"The model read only the first {word_limit} of the question's {len(words):,} words."
        )
    if vocabulary.answers:
        if strange := [c for c in question.choices if vocabulary.answer_id(c) is None]:
            found.append(
                f"The model cannot pick these choices, which were never an answer in training: "
                f"{_quoted(strange)}."
            )
    elif strange := [c for c in question.choices if unknown(vocabulary.split(c))]:
        found.append(
            f"These choices have words that the model never saw in training: {_quoted(strange)}."
        )
    if confidence < SURE_FROM:
        found.append(f"The model's confidence is below {SURE_FROM:.0%}.")
    return found


def _quoted(texts: list[str]) -> str:
    return listing((f'"{text[:40]}"' for text in texts), limit=5)
