"""Questions and photos as the arrays that an export's `question` graph takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_vqa.backbones.regions import ImageFeatures
from keras_vqa.errors import InputError
from keras_vqa.inputs import IMAGE_INPUTS, INPUTS, Signature
from keras_vqa.portable.engines import Arrays
from keras_vqa.questions.records import Question
from keras_vqa.text.tags import tag_ids
from keras_vqa.text.vocabulary import Vocabulary


class Group(NamedTuple):
    """Questions about one photo."""

    seen: ImageFeatures
    questions: Sequence[Question]
    readings: Sequence[Any]  # A pretrained VQA model's `Reading` of each, or None.


@dataclass(frozen=True)
class Assembler:
    """Lays groups out as `(photos, ...)` and `(photos, questions, ...)` arrays, padded with 0."""

    signature: Signature
    vocabulary: Vocabulary
    word_limit: int

    def __call__(self, groups: Sequence[Group]) -> Arrays:
        return {name: self._input(name, groups) for name in self.signature.names}

    def _input(self, name: str, groups: Sequence[Group]) -> np.ndarray:
        (dtype, axes), shape = INPUTS[name], self.signature.row_shape(name)
        rows: list[Any]
        if name == "region_mask":
            rows = [np.ones(len(group.seen.regions), bool) for group in groups]
        elif name in IMAGE_INPUTS:
            rows = [getattr(group.seen, name) for group in groups]
        elif name == "reading":
            rows = [[reading.vector for reading in group.readings] for group in groups]
        else:
            rows = [[self._ids(name, question) for question in group.questions] for group in groups]
        if name not in IMAGE_INPUTS:
            axes, shape = ("questions", *axes), (None, *shape)
        sizes = [
            self.signature.room(axis, needed) if size else needed
            for axis, size, needed in zip(axes, shape, _extent(rows, len(axes))[1:], strict=True)
        ]
        array = np.zeros((len(rows), *sizes), "float32" if dtype == "float" else dtype)
        _fill(array, rows)
        return array

    def _ids(self, name: str, question: Question) -> list[Any]:
        if name != "choices":
            words = self._words(question.text, "words")
            return tag_ids(words) if name == "tags" else self.vocabulary.encode(words)
        if not question.choices:
            raise InputError("This model picks among choices. Ask with 2 or more of them.")
        return [self.vocabulary.encode(self._words(c, "choice_words")) for c in question.choices]

    def _words(self, text: str, axis: str) -> list[str]:
        return self.vocabulary.split(text)[: self.signature.word_limit(self.word_limit, axis)]


def _extent(rows: Any, depth: int) -> list[int]:
    """The shape that holds nested rows of uneven lengths, with `depth` axes after the first."""
    if isinstance(rows, np.ndarray):
        return list(rows.shape)
    inner = zip(*(_extent(row, depth - 1) for row in rows), strict=True) if depth else ()
    return [len(rows), *map(max, inner)]


def _fill(array: np.ndarray, rows: Any) -> None:
    if isinstance(rows, np.ndarray) or array.ndim == 1:
        array[: len(rows)] = rows
        return
    for place, row in zip(array, rows, strict=False):
        _fill(place, row)
