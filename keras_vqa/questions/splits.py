"""Choosing the questions to train, validate and test on.

A row marked val or test is trained on only if `split` names it. Beside marked rows, a row
without a mark counts as train.
"""

import random
import re
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache

from keras_vqa.console import note
from keras_vqa.errors import InputError, listing
from keras_vqa.questions.records import QuestionSet

_SPELLINGS = {
    "train": "train|training",
    "val": "val|valid|validate|validation|dev|eval|evaluation",
    "test": "test|testing|holdout|heldout",
}
# What surrounds the word in PublicTest, test-dev, val2014, train_set and testA.
_BEFORE = "(?:public|private|mini)?"
_AFTER = r"(?:set|data|split|dev|std|mini|seen|unseen|\d)*"


@lru_cache(maxsize=1024)
def plain_kind(name: str) -> str | None:
    """Whether a name can only be that of a train, val or test split; None if it is not."""
    plain = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
    for kind, spellings in _SPELLINGS.items():
        if re.fullmatch(f"{_BEFORE}(?:{spellings}){_AFTER}[ab]?", plain):
            return kind
    return None


@lru_cache(maxsize=1024)
def split_kind(split: str) -> str | None:
    """As `plain_kind`, for what is known to be a split: one word decides, as in `test_ood`."""
    kinds = set(map(plain_kind, re.split(r"[\W_]", split))) - {None}
    return plain_kind(split) or (kinds.pop() if len(kinds) == 1 else None)


def _name(split: str) -> str:
    """A split's name, with the plain spellings of train, val and test made one."""
    name = split.strip().lower()
    return next((kind for kind, words in _SPELLINGS.items() if name in words.split("|")), name)


def _marks(questions: QuestionSet) -> set[str]:
    return {question.split for question in questions}


def split_names(questions: QuestionSet) -> list[str]:
    """The distinct splits; a file without any gives none."""
    return sorted(set(map(_name, _marks(questions))) - {""})


def _named_marks(questions: QuestionSet, split: str) -> set[str]:
    """The marks, as the files spell them, that `split` names."""
    marks, named = _marks(questions), set()
    for wanted in map(_name, re.split("[+,]", split)):
        found = {mark for mark in marks - {""} if wanted in (_name(mark), split_kind(mark))}
        if wanted == "train" and marks != {""}:
            found |= marks & {""}
        if not found:
            raise InputError(
                f"{questions.source} has no split {wanted!r}. "
                f"It has: {listing(split_names(questions)) or 'none'}."
            )
        named |= found
    return named


def select_split(questions: QuestionSet, split: str) -> QuestionSet:
    """The questions of one split, or of several joined by `+`.

    They come back without a split, so that nothing later chooses among them again.
    """
    named = _named_marks(questions, split)
    if "" not in named and (unmarked := sum(not question.split for question in questions)):
        note(
            f"{unmarked:,} question(s) that name no split count as train and are left out. "
            "To use them, give their file alone."
        )
    return questions.holding(replace(q, split="") for q in questions if q.split in named)


def default_split(questions: QuestionSet, *preferred: str) -> QuestionSet:
    """Where there are several splits, the first of `preferred` that is there.

    A lone split is taken whole, except that a val or test split never stands in for train.
    """
    marks = _marks(questions)
    kinds = {split_kind(mark) if mark else "train" for mark in marks}
    present = listing(split_names(questions))
    if "train" in preferred and kinds and kinds <= {"val", "test"}:
        raise InputError(
            f"Every question in {questions.source} is marked {present}, so none is for training. "
            f"Add training questions, or set `split` to {'+'.join(split_names(questions))} to "
            "train on these all the same."
        )
    if len(set(map(_name, marks))) < 2 or (kinds == {"train"} and "train" in preferred):
        return questions
    if None in kinds:  # A misspelt split must not drop its rows unnoticed.
        raise InputError(
            f"{questions.source} has the splits {present}. "
            "Name them train, val and test, or choose with `split`. If they are not splits, "
            "pass `columns={'split': ''}`."
        )
    for kind in preferred:
        if kind in kinds:
            note(f"Using the {kind} split of {questions.source}.")
            return select_split(questions, kind)
    raise InputError(
        f"{questions.source} has no {' or '.join(preferred)} split, only {present}"
        f"{' and questions that name none' if '' in marks else ''}. "
        "Give only the files that you mean, or choose with `split`."
    )


def training_splits(
    questions: QuestionSet, split: str | None
) -> tuple[QuestionSet, QuestionSet | None]:
    """The questions to train on, and the files' own val split unless it is among them."""
    train = select_split(questions, split) if split else default_split(questions, "train")
    trained = _named_marks(questions, split) if split else set()
    own = [q for q in questions if split_kind(q.split) == "val" and q.split not in trained]
    return train, questions.holding(own) if own else None


def hold_out(
    questions: QuestionSet, share: float, photo_of: Callable[[str], Hashable] = str
) -> tuple[QuestionSet, QuestionSet | None]:
    """Set aside the questions on `share` of the photos: the same photos whatever the seed.

    Args:
        photo_of: Gives equal values for the images that are one photo.
    """
    photo = {image: photo_of(image) for image in sorted(questions.images)}
    photos = list(dict.fromkeys(photo.values()))
    if share == 0 or len(photos) < 2:
        return questions, None
    count = min(max(1, round(share * len(photos))), len(photos) - 1)
    held = set(random.Random(0).sample(photos, count))
    return (
        questions.holding(q for q in questions if photo[q.image] not in held),
        questions.holding(q for q in questions if photo[q.image] in held),
    )
