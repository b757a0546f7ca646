"""The JSON files of VQA, Visual7W and Visual Genome."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.questions.answers import answers_in
from keras_vqa.questions.columns import ANSWER_ROLES, Columns
from keras_vqa.questions.records import Question, QuestionSet

_VOTES_FOR_FULL_MARKS = 4  # With fewer, VQA's accuracy could never reach 1.


def read_benchmark(document: Any, notes: Sequence[Any], source: str) -> QuestionSet | None:
    """The questions of a benchmark's document, given the annotation files; None for another."""
    try:
        if _is_vqa(document):
            own = [document] if first_record(document, "annotations") else []
            return _read_vqa(document, [*own, *notes], source)
        if "qa_pairs" in (image := first_record(document, "images")) and "split" in image:
            return _read_visual7w(document, source)
        has_image_data = any("coco_id" in first_record(file) for file in notes)
        image = first_record(document)
        if "qas" in image and (has_image_data or image.keys() == {"id", "qas"}):
            return _read_genome(document, notes, source)
    except (KeyError, TypeError, AttributeError, InputError) as error:
        if source in str(error):
            raise
        raise InputError(f"{source} or its annotations have a damaged record: {error!r}") from None
    note = first_record(document, "annotations")
    if "multiple_choice_answer" in note and "question" not in note:
        raise InputError(f"{source} holds VQA annotations. Give it as `annotations`.")
    return None


def first_record(document: Any, key: str | None = None) -> dict[str, Any]:
    """The first object of the list that `document` is, or holds under `key`; else empty."""
    if key is not None:
        document = document.get(key) if isinstance(document, dict) else None
    is_records = isinstance(document, list) and document and isinstance(document[0], dict)
    return document[0] if is_records else {}


def compact_vote(record: dict[str, Any]) -> Any:
    """A JSON object hook that keeps one person's answer as a string: VQA v2 has 4 million."""
    if "answer_confidence" in record and "question" not in record:
        answer = record.get("answer", "")
        return answer if isinstance(answer, list) else sys.intern(str(answer))
    return record


@cache
def _types(**labels: str | None) -> dict[str, str]:
    return {name: label for name, label in labels.items() if label is not None}


def _is_vqa(document: Any) -> bool:
    keys = first_record(document, "questions").keys()
    is_answered = Columns().find(keys).keys() & set(ANSWER_ROLES)
    return keys >= {"question_id", "image_id", "question"} and not is_answered


def _votes(note: dict[str, Any]) -> tuple[str, ...]:
    """An annotation's answers. Translations and imitations of VQA often have just one."""
    for field in ("answers", "multiple_choice_answer", "answer"):
        votes = note.get(field)
        if votes and isinstance(votes, list) and set(map(type, votes)) == {str}:
            return tuple(votes)
        if found := tuple(answer for answer, _ in answers_in(votes, field) if answer):
            return found
    return ()


def _read_vqa(document: Any, annotation_files: Sequence[Any], source: str) -> QuestionSet:
    notes = {
        note["question_id"]: note
        for file in annotation_files
        if first_record(file, "annotations")
        for note in file["annotations"]
    }
    questions, unmatched = [], []
    for record in document["questions"]:
        note = notes.get(record["question_id"], {})
        if not note or note.get("image_id", record["image_id"]) != record["image_id"]:
            unmatched.append(record["question_id"])
        questions.append(
            Question(
                record["question_id"],
                sys.intern(str(record["image_id"])),
                record["question"],
                _votes(note) if note else (),
                tuple(record.get("multiple_choices", ())),
                split=record.get("split") or "",
                types=_types(
                    answer_type=note.get("answer_type"), question_type=note.get("question_type")
                ),
            )
        )
    if annotation_files and unmatched:
        raise InputError(
            f"{source}: {len(unmatched):,} of {len(questions):,} questions are not in the "
            f"annotations (ids {listing(unmatched, 3)}). Give those of the same split and version."
        )
    if 0 < max(len(question.answers) for question in questions) < _VOTES_FOR_FULL_MARKS:
        return QuestionSet(questions, source=source)
    is_official = all(isinstance(question.id, int) for question in questions)
    return QuestionSet(questions, scorer="vqa", source=source, is_official=is_official)


def _read_visual7w(document: Any, source: str) -> QuestionSet:
    if "boxes" in document:
        raise InputError(f"{source} is Visual7W's pointing task. Give the telling file.")
    questions = [
        Question(
            pair["qa_id"],
            image.get("filename") or str(image["image_id"]),
            pair["question"],
            (pair["answer"],),
            (pair["answer"], *pair["multiple_choices"]),  # The file lists only the wrong ones.
            image["split"],
            _types(question_type=pair["type"]),
        )
        for image in document["images"]
        for pair in image["qa_pairs"]
    ]
    return QuestionSet(questions, results_format="visual7w", source=source)


def _read_genome(document: Any, annotation_files: Sequence[Any], source: str) -> QuestionSet:
    """Visual Genome's questions on COCO images, under their COCO ids."""
    coco_ids = {
        image.get("image_id", image.get("id")): image["coco_id"]
        for file in annotation_files
        if "coco_id" in first_record(file)
        for image in file
    }
    if not coco_ids:
        raise InputError(f"{source} is Visual Genome. Give its image_data.json as `annotations`.")
    questions = [
        Question(
            f"genome-{pair.get('qa_id', pair.get('id'))}",
            str(coco_id),
            pair["question"],
            (pair["answer"],),
            is_extra=True,
        )
        for image in document
        if (coco_id := coco_ids.get(image.get("id", image.get("image_id")))) not in (None, -1)
        for pair in image["qas"]
        if pair["question"].strip()
    ]
    return QuestionSet(questions, scorer="vqa", source=source)
