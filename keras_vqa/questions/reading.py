"""Reading questions from files, whose format is told from their content, or from memory."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from keras_vqa.allocator import collection_paused
from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike, as_paths
from keras_vqa.questions import benchmarks
from keras_vqa.questions.columns import Columns
from keras_vqa.questions.daquar import is_daquar, read_daquar
from keras_vqa.questions.documents import decode, parse_json, read_bytes, read_json
from keras_vqa.questions.folders import origin_of, question_files
from keras_vqa.questions.frames import frame_rows, is_frame, parquet_rows
from keras_vqa.questions.images import with_distinct_images
from keras_vqa.questions.json_tables import json_rows
from keras_vqa.questions.records import QuestionSet
from keras_vqa.questions.rows import Origin, Row
from keras_vqa.questions.sheets import delimited_rows, workbook_rows
from keras_vqa.questions.splits import select_split
from keras_vqa.questions.tables import read_table


class Frame(Protocol):
    """A table in memory: a `datasets.Dataset`, a pandas frame, an Arrow table."""

    @property
    def shape(self) -> Any: ...


Sources = PathLike | Frame | Sequence[PathLike | Frame] | Sequence[Mapping[str, Any]]
Questions = QuestionSet | Sources

# A comment or a Markdown fence before JSON is then reported as a fault in the JSON.
_JSON_START = re.compile(r"\s*(?:(?:```|//).*\n\s*)*(?:\{|\[\s*[\[{\]])")
# A file with the first rule can be scored by the second, beside a file that has it.
_GIVES_WAY = {"exact": "weighted", "vizwiz": "vqa"}


@collection_paused()
def read_questions(
    paths: Sources,
    annotations: PathLike | Sequence[PathLike] | None = None,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> QuestionSet:
    """Read questions from one or more sources of any supported layout into one set.

    Args:
        paths: Tables or conversations (CSV, TSV, JSON, JSON Lines, xlsx, Parquet) or a benchmark's
            files, gzipped or not; folders of Parquet shards or of photos with metadata files; or
            a `datasets.Dataset` or `DatasetDict`, a pandas frame or a list of dicts.
        annotations: VQA annotations and Visual Genome's image data, in any order.
        split: Keeps only this split; `"train+val"` keeps two.
        columns: `{role: column name}` for a table's columns with unusual names.

    >>> rows = [{"photo": "a.jpg", "Frage": "Wie viele?", "answer": 2.0}]
    >>> read_questions(rows, columns={"question": "Frage"})[0].answers
    ('2',)
    """
    notes = [_read_annotations(path) for path in as_paths(annotations)]
    is_one = isinstance(paths, str | os.PathLike) or is_frame(paths)
    sets: list[QuestionSet] = []
    for source in [paths] if is_one else list(paths):  # type: ignore[arg-type]
        sets.append(_read(source, notes, Columns(columns), first_id=sum(map(len, sets))))
    joined = _joined(sets)
    joined = replace(joined, files=(*joined.files, *map(Path, as_paths(annotations))))
    return select_split(joined, split) if split else joined


def as_questions(questions: Questions) -> QuestionSet:
    """A set as it is, and anything else read."""
    return questions if isinstance(questions, QuestionSet) else read_questions(questions)


def require_distinct_ids(questions: QuestionSet) -> None:
    """Refuse questions that a results file could not tell apart."""
    counts = Counter(str(question.id) for question in questions)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{questions.source} repeats the id(s) {listing(repeated)}. Give each question its "
            "own, or number them by position with `columns={'id': ''}`."
        )


def _joined(sets: list[QuestionSet]) -> QuestionSet:
    if not sets:
        raise InputError("No questions were given.")
    answered = [each for each in sets if any(question.answers for question in each)] or sets
    found = {each.scorer for each in answered}
    scorers = {scorer for scorer in found if _GIVES_WAY.get(scorer) not in found}
    if len(scorers) > 1:
        rules = listing(f"{each.source} ({each.scorer})" for each in answered)
        raise InputError(f"These files are scored by different rules and cannot be mixed: {rules}")
    sets = with_distinct_images(sets)
    return QuestionSet(
        [question for each in sets for question in each],
        scorer=scorers.pop(),
        results_format=sets[0].results_format,
        source=listing(each.source for each in sets),
        photos={image: path for each in sets for image, path in each.photos.items()},
        files=tuple(file for each in sets for file in each.files),
        is_official=all(each.is_official for each in sets),
    )


def _read_annotations(path: PathLike) -> Any:
    document = read_json(path)
    if "question_id" in benchmarks.first_record(document):
        return {"annotations": document}
    is_image_data = "coco_id" in benchmarks.first_record(document)
    if not (is_image_data or benchmarks.first_record(document, "annotations")):
        raise InputError(f"{path} is neither VQA annotations nor Visual Genome's image data.")
    return document


def _read(source: Any, notes: Sequence[Any], columns: Columns, first_id: int) -> QuestionSet:
    if is_frame(source):
        return read_table(frame_rows(source), columns, f"The {type(source).__name__}", first_id)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Questions come as paths or tables. Received: {type(source).__name__}")
    path = Path(source)
    if path.is_dir():
        files = question_files(path)
        found: QuestionSet | list[Row] = _read_folder(path, files, columns)
    else:
        files, found = [path], _read_file(path, origin_of(path), notes, columns)
    if not isinstance(found, QuestionSet):
        found = read_table(found, columns, str(source), first_id)
    return replace(found, files=tuple(files))


def _read_folder(folder: Path, files: Sequence[Path], columns: Columns) -> list[Row]:
    """The files as one table, so that what a column means is settled for them all."""
    rows = []
    for file in files:
        found = _read_file(file, origin_of(file, folder), (), columns)
        if isinstance(found, QuestionSet):
            raise InputError(f"{file} is a benchmark's file. Give it in place of its folder.")
        name = file.relative_to(folder)
        rows += [row._replace(place=f"{name}, {row.place}") for row in found]
    return rows


def _read_file(
    path: Path, origin: Origin, notes: Sequence[Any], columns: Columns
) -> QuestionSet | list[Row]:
    """A benchmark's questions, or a table's rows."""
    source = str(path)
    if path.is_file() and read_bytes(path, 4) == b"PAR1":  # A pipe can be read only once.
        return parquet_rows(path, origin)
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return workbook_rows(content, columns, source, origin)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or locked Excel file. Save it as .xlsx or CSV.")
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{source} is only a Git LFS pointer. Run `git lfs pull` beside it.")
    text = decode(content, source)
    if _JSON_START.match(text):
        document = parse_json(text, source)
        benchmark = benchmarks.read_benchmark(document, notes, source)
        return json_rows(document, columns, source, origin) if benchmark is None else benchmark
    if is_daquar(text):
        return read_daquar(text, source)
    return delimited_rows(text, columns, source, origin)
