"""The JSON files of VQA, Visual7W and Visual Genome."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.questions.records import Question, QuestionSet


def first_record(document: Any, key: str | None = None) -> dict[str, Any]:
    """The first object of the list that `document` is, or holds under `key`; else empty."""
    if key is not None:
        document = document.get(key) if isinstance(document, dict) else None
    is_records = isinstance(document, list) and document and isinstance(document[0], dict)
    return document[0] if is_records else {}


def compact_vote(record: dict[str, Any]) -> Any:
    """A JSON object hook that keeps one person's answer as a string: VQA v2 has 4 million."""
    if "answer_confidence" in record and "question" not in record:
        return sys.intern(str(record.get("answer", "")))
    return record


@cache
def _types(**labels: str | None) -> dict[str, str]:
    return {name: label for name, label in labels.items() if label is not None}


def is_vqa(document: Any) -> bool:
    keys = first_record(document, "questions").keys()
    return keys >= {"question_id", "image_id", "question"} and not keys & {"answer", "answers"}


def read_vqa(document: Any, annotation_files: Sequence[Any], source: str) -> QuestionSet:
    notes = {
        note["question_id"]: note
        for file in annotation_files
        if first_record(file, "annotations")
        for note in file["annotations"]
    }
    questions, unmatched = [], []
    for record in document["questions"]:
        note = notes.get(record["question_id"], {})
        if note.get("image_id") != record["image_id"]:
            unmatched.append(record["question_id"])
        votes = note.get("answers", ())
        questions.append(
            Question(
                record["question_id"],
                sys.intern(str(record["image_id"])),
                record["question"],
                tuple(vote if isinstance(vote, str) else vote["answer"] for vote in votes),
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
    return QuestionSet(questions, scorer="vqa", source=source, is_official=True)


def is_visual7w(document: Any) -> bool:
    return "qa_pairs" in first_record(document, "images")


def read_visual7w(document: Any, source: str) -> QuestionSet:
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


def is_genome(document: Any) -> bool:
    return "qas" in first_record(document)


def read_genome(document: Any, annotation_files: Sequence[Any], source: str) -> QuestionSet:
    """Visual Genome's questions on COCO images, under their COCO ids."""
    coco_ids = {
        image.get("image_id", image.get("id")): image["coco_id"]
        for file in annotation_files
        if "coco_id" in first_record(file)
        for image in file
    }
    if not coco_ids:
        raise InputError(f"{source} is Visual Genome. Give its image_data.json as --annotations.")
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
