"""DAQUAR: a question line and an answer line, and in the triple form an image line."""

import re

from keras_vqa.errors import InputError
from keras_vqa.questions.records import Question, QuestionSet

_IMAGE = re.compile(r"image\d+")
_IMAGE_PHRASE = re.compile(r"\s*(?:\b(?:in|on|of)\s+)?(?:\b(?:the|this|th)\s+)?e?image\d+")
_PAIR_QUESTION = re.compile(r".*image\d+ \?")


def _lines(text: str) -> list[tuple[int, str]]:
    return [(at, line.strip()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]


def _is_triple(lines: list[tuple[int, str]]) -> bool:
    return len(lines) > 2 and lines[0][1].endswith(" ?") and bool(_IMAGE.fullmatch(lines[2][1]))


def is_daquar(text: str) -> bool:
    """Whether the text starts as either of DAQUAR's forms does."""
    lines = _lines(text[:4096])
    return bool(lines) and (bool(_PAIR_QUESTION.fullmatch(lines[0][1])) or _is_triple(lines))


def read_daquar(text: str, source: str) -> QuestionSet:
    """The questions, without the phrases that name their images."""
    lines = _lines(text)
    size = 3 if _is_triple(lines) else 2
    questions: list[Question] = []
    for start in range(0, len(lines), size):
        numbers, texts = zip(*lines[start : start + size], strict=True)
        images = _IMAGE.findall(texts[-1] if size == 3 else texts[0])
        if len(texts) < size or not images or texts[1].endswith("?"):
            raise InputError(
                f"{source}, line {numbers[0]}: expected a question that names its image, as "
                f"in 'image3', and then its answer. Found: {texts[0]!r}"
            )
        wording = _IMAGE_PHRASE.sub("", texts[0])
        questions.append(Question(len(questions), images[-1], wording, (texts[1],)))
    return QuestionSet(questions, scorer="daquar", source=source)
