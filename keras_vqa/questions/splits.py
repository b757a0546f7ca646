"""Choosing the questions to train, validate and test on."""

import random
import re
from collections.abc import Callable, Hashable
from dataclasses import replace

from keras_vqa.console import note
from keras_vqa.errors import InputError, listing
from keras_vqa.questions.records import QuestionSet

_ALIASES = {
    "training": "train",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}


def _name(split: str) -> str:
    return _ALIASES.get(split.strip().lower(), split.strip().lower())


def _names(splits: str) -> set[str]:
    return {_name(part) for part in re.split("[+,]", splits)}


def split_names(questions: QuestionSet) -> list[str]:
    """The distinct splits; a file without any gives none."""
    return sorted({_name(split) for split in {question.split for question in questions}} - {""})


def select_split(questions: QuestionSet, split: str) -> QuestionSet:
    """The questions of one split, or of several joined by `+`.

    They come back without a split, so that nothing later chooses among them again.
    """
    wanted, present = _names(split), split_names(questions)
    if missing := wanted - set(present):
        raise InputError(
            f"{questions.source} has no split `{listing(missing)}`. "
            f"It has: {listing(present) or 'none'}."
        )
    kept = (q for q in questions if not q.split or _name(q.split) in wanted)
    return questions.holding(replace(question, split="") for question in kept)


def default_split(questions: QuestionSet, *preferred: str) -> QuestionSet:
    """Where there are several splits, the first of `preferred` that is there."""
    present = split_names(questions)
    if len(present) < 2:
        return questions
    for name in preferred:
        # A misspelt split must not drop its rows unnoticed.
        if name in present and set(present) <= set(_ALIASES.values()):
            note(f"Using the {name} split of {questions.source}. --split chooses another.")
            return select_split(questions, name)
    raise InputError(
        f"{questions.source} has the splits {listing(present)}. "
        "Name them train, val and test, or choose with --split."
    )


def training_splits(
    questions: QuestionSet, split: str | None
) -> tuple[QuestionSet, QuestionSet | None]:
    """The questions to train on, and the file's own val split unless it is among them."""
    train = select_split(questions, split) if split else default_split(questions, "train")
    own = [question for question in questions if _name(question.split) == "val"]
    is_left = own and train is not questions and "val" not in _names(split or "")
    return train, questions.holding(own) if is_left else None


def hold_out(
    questions: QuestionSet, share: float, photo_of: Callable[[str], Hashable] = str
) -> tuple[QuestionSet, QuestionSet | None]:
    """Set aside the questions on `share` of the photos: the same photos whatever the seed."""
    photos = list(dict.fromkeys(photo_of(image) for image in sorted(questions.images)))
    if share == 0 or len(photos) < 2:
        return questions, None
    count = min(max(1, round(share * len(photos))), len(photos) - 1)
    held = set(random.Random(0).sample(photos, count))
    return (
        questions.holding(q for q in questions if photo_of(q.image) not in held),
        questions.holding(q for q in questions if photo_of(q.image) in held),
    )
