"""The record that every reader yields."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from keras_vqa.errors import InputError, listing
from keras_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS


@dataclass(frozen=True, slots=True)
class Question:
    """One question about one image.

    Attributes:
        answers: What people answered; empty in a test split.
        choices: The candidates, if any. They are put in an order that follows from their text
            alone, so that a position in a file never gives the answer away.
        types: Labels to break scores down by, such as `{"answer_type": "number"}`.
        columns: The row as the user's table has it.
        is_extra: Whether it only adds to other training data, as Visual Genome does.
        weights: What each answer is worth, from 0 to 1, where the file says so.
    """

    id: int | str
    image: str
    text: str
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    split: str = ""
    types: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] | None = None
    is_extra: bool = False
    weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise InputError("The question is empty.")
        if len(self.text) > MAX_QUESTION_CHARACTERS:
            raise InputError(f"The question has over {MAX_QUESTION_CHARACTERS:,} characters.")
        if self.choices:
            if not 2 <= len(self.choices) <= MAX_CHOICES or not all(map(str.strip, self.choices)):
                raise InputError(
                    f"A question takes 2 to {MAX_CHOICES} choices, none of them empty. "
                    f"Received {len(self.choices)}, starting with {self.choices[:3]}."
                )
            object.__setattr__(
                self, "choices", tuple(sorted(set(self.choices), key=self._shuffled_place))
            )

    def _shuffled_place(self, choice: str) -> bytes:
        return hashlib.blake2b(f"{self.text}\n{choice}".encode(), digest_size=8).digest()


@dataclass(frozen=True)
class QuestionSet:
    """Questions, and the rules of the benchmark they come from.

    Attributes:
        scorer: A name in `keras_vqa.scoring.SCORERS`.
        results_format: A name in `keras_vqa.scoring.results.FORMATS`.
        source: What to call the set in messages.
        photos: Each image's file, where the questions bring their own photos.
        skipped: How many questions were left out because their photo is missing.
        files: What it was read from, so that nothing is written over them.
        is_official: Whether it is in VQA's own files, whose server is strict about results.
    """

    questions: Sequence[Question] = field(repr=False)
    scorer: str = "exact"
    results_format: str = "vqa"
    source: str = "The questions"
    photos: Mapping[str, Path] = field(default_factory=dict, repr=False)
    skipped: int = 0
    files: tuple[Path, ...] = field(default=(), repr=False)
    is_official: bool = False

    def __len__(self) -> int:
        return len(self.questions)

    def __iter__(self) -> Iterator[Question]:
        return iter(self.questions)

    def __getitem__(self, position: int) -> Question:
        return self.questions[position]

    def holding(self, questions: Iterable[Question]) -> "QuestionSet":
        """A set with the same rules and other questions."""
        return replace(self, questions=list(questions))

    @property
    def images(self) -> list[str]:
        """The distinct images, in order of appearance."""
        return list(dict.fromkeys(question.image for question in self))

    def require_answers(self) -> None:
        """Refuse questions that can be neither trained on nor scored."""
        if unanswered := [question for question in self if not question.answers]:
            first = unanswered[0]
            if self.is_official:
                cure = "Give their `annotations`."
            elif first.columns and len(unanswered) == len(self):
                cure = (
                    "Fill an answer column, or name yours with `columns={'answer': 'NAME'}`. "
                    f"The columns are: {listing(first.columns, 30)}."
                )
            else:
                cure = "Give their answers, or leave them out."
            raise InputError(
                f"{self.source}: {len(unanswered):,} question(s) have no answer, the first with "
                f"id {first.id}. {cure} Only predicting needs no answers."
            )
