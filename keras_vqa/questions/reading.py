"""Reading a question file, whose format is told from its content."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_vqa.allocator import collection_paused
from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike, as_paths
from keras_vqa.questions import benchmarks
from keras_vqa.questions.columns import Columns
from keras_vqa.questions.daquar import is_daquar, read_daquar
from keras_vqa.questions.documents import decode, parse_json, read_bytes, read_json
from keras_vqa.questions.records import QuestionSet
from keras_vqa.questions.sheets import delimited_rows, workbook_rows
from keras_vqa.questions.splits import select_split
from keras_vqa.questions.tables import read_table

Questions = QuestionSet | PathLike | Sequence[PathLike]


@collection_paused()
def read_questions(
    paths: PathLike | Sequence[PathLike],
    annotations: PathLike | Sequence[PathLike] | None = None,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> QuestionSet:
    """Read one or more question files of any supported format into one set.

    Args:
        paths: Tables (CSV, TSV, JSON, JSON Lines, xlsx) or a benchmark's files, gzipped or not.
        annotations: VQA annotations and Visual Genome's image data, in any order.
        split: Keeps only this split; `"train+val"` keeps two.
        columns: `{role: column name}` for a table's columns with unusual names.
    """
    notes = [_read_annotations(path) for path in as_paths(annotations)]
    sets = [_read(path, notes, Columns(columns)) for path in as_paths(paths)]
    if len({each.scorer for each in sets}) > 1:
        rules = listing(f"{each.source} ({each.scorer})" for each in sets)
        raise InputError(f"These files are scored by different rules and cannot be mixed: {rules}")
    joined = QuestionSet(
        [question for each in sets for question in each],
        sets[0].scorer,
        sets[0].results_format,
        ", ".join(each.source for each in sets),
        files=tuple(map(Path, [*as_paths(paths), *as_paths(annotations)])),
        is_official=all(each.is_official for each in sets),
    )
    return select_split(joined, split) if split else joined


def as_questions(questions: Questions) -> QuestionSet:
    return questions if isinstance(questions, QuestionSet) else read_questions(questions)


def require_distinct_ids(questions: QuestionSet) -> None:
    counts = Counter(str(question.id) for question in questions)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{questions.source} repeats the id(s) {listing(repeated)}. Give each question its "
            "own, or number them by position with `--column id=`."
        )


def _read_annotations(path: PathLike) -> Any:
    document = read_json(path)
    is_image_data = "coco_id" in benchmarks.first_record(document)
    if not (is_image_data or benchmarks.first_record(document, "annotations")):
        raise InputError(f"{path} is neither VQA annotations nor Visual Genome's image data.")
    return document


def _read(path: PathLike, notes: Sequence[Any], columns: Columns) -> QuestionSet:
    source, content = str(path), read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return read_table(workbook_rows(content, columns, source), columns, source)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or locked Excel file. Save it as .xlsx or CSV.")
    text = decode(content, source)
    if not text.strip():
        raise InputError(f"{source} is empty.")
    if re.match(r"\s*(\{|\[\s*[\[{\]])", text):
        return _read_document(parse_json(text, source), notes, columns, source)
    if is_daquar(text):
        return read_daquar(text, source)
    return read_table(delimited_rows(text, columns, source), columns, source)


def _read_document(
    document: Any, notes: Sequence[Any], columns: Columns, source: str
) -> QuestionSet:
    try:
        if benchmarks.is_vqa(document):
            return benchmarks.read_vqa(document, notes, source)
        if benchmarks.is_visual7w(document):
            return benchmarks.read_visual7w(document, source)
        if benchmarks.is_genome(document):
            return benchmarks.read_genome(document, notes, source)
    except (KeyError, TypeError, AttributeError, InputError) as error:
        if source in str(error):
            raise
        raise InputError(f"{source} or its annotations have a damaged record: {error!r}") from None
    if "multiple_choice_answer" in benchmarks.first_record(document, "annotations"):
        raise InputError(f"{source} holds VQA annotations. Give it as --annotations.")
    if isinstance(document, dict) and not columns.is_header(list(document)):
        lists = [key for key in document if benchmarks.first_record(document, key)]
        if len(lists) != 1:
            raise InputError(f"{source} must hold one list of questions. Found: {lists or 'none'}")
        document = document[lists[0]]
    records = document if isinstance(document, list) else [document]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{source}, record {number}: expected an object with named fields.")
    return read_table([(f"record {n}", row) for n, row in enumerate(records, 1)], columns, source)
