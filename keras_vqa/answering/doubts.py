"""Reasons not to trust an answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from keras_vqa.errors import listing
from keras_vqa.questions.records import Question
from keras_vqa.reading.reader import MAX_QUESTION_PIECES, Pieces
from keras_vqa.text.spelling import Speller
from keras_vqa.text.vocabulary import UNKNOWN, Vocabulary

SURE_FROM = 0.5  # Below this, a calibrated answer is more often wrong than right.


@dataclass(frozen=True)
class Doubts:
    """Gives a sentence for each part of a question that a run cannot read as it was trained to,
    and for a low confidence.

    Attributes:
        pieces, speller: Those of a run that starts from a pretrained VQA model.
        reads_choices: Whether that model scores the choices that were never an answer.
    """

    vocabulary: Vocabulary
    word_limit: int
    pieces: Pieces | None = None
    speller: Speller | None = None
    reads_choices: bool = False

    def __call__(self, question: Question, confidence: float) -> list[str]:
        found = list(self._about_length(question.text))
        if self.vocabulary.words:
            found += [*self._about_words(question.text), *self._about_choices(question)]
        else:
            found.append("The model has not been trained or calibrated on photos like yours.")
        if confidence < SURE_FROM:
            found.append(f"The model's confidence is below {SURE_FROM:.0%}.")
        return found

    def _about_length(self, text: str) -> Iterator[str]:
        words, limit, most = self.vocabulary.split(text), self.word_limit, MAX_QUESTION_PIECES - 2
        if words == [UNKNOWN]:
            yield "The question has no words."
        if len(words) > limit:
            yield f"The model read only the first {limit} of the question's {len(words):,} words."
        elif self.pieces and len(self.pieces.of(text)) > most:
            yield f"The pretrained model read only the question's first {most} word pieces."

    def _about_words(self, text: str) -> Iterator[str]:
        if self.speller and (mended := self.speller.corrections(text)):
            pairs = (f'"{typed}" as "{meant}"' for typed, meant in mended.items())
            yield f"The model read {listing(pairs, limit=5)}."
            text = self.speller.mend(text)
        words = self.vocabulary.split(text)[: self.word_limit]
        if strange := self._unknown(words):
            yield f"The model never saw these words in training: {_quoted(strange)}."

    def _about_choices(self, question: Question) -> Iterator[str]:
        vocabulary, choices = self.vocabulary, question.choices
        if not vocabulary.answers:
            if strange := [c for c in choices if self._unknown(vocabulary.split(c))]:
                yield (
                    "These choices have words that the model never saw in training: "
                    f"{_quoted(strange)}."
                )
        elif strange := [c for c in choices if vocabulary.answer_id(c) is None]:
            how = (
                "Only the pretrained model judged"
                if self.reads_choices
                else "The model cannot pick"
            )
            named = _quoted(strange)
            yield f"{how} these choices, which were never an answer in training: {named}."

    def _unknown(self, words: Iterable[str]) -> list[str]:
        return [word for word in dict.fromkeys(words) if word not in self.vocabulary.word_ids]


def _quoted(texts: list[str]) -> str:
    return listing((f'"{text[:40]}"' for text in texts), limit=5)
