"""Results files: writing a benchmark's submission or a spreadsheet, and scoring a submission."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike, replacing, write_json
from keras_vqa.outputs import check_output
from keras_vqa.questions.documents import read_json, read_text
from keras_vqa.questions.reading import Questions, as_questions, require_distinct_ids
from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.questions.splits import default_split
from keras_vqa.scoring.rankings import Ranking
from keras_vqa.scoring.scorers import score_answers

TRUST_COLUMNS = ("sure", "warnings")


class Doubting(Protocol):
    """A run, as far as a table of its answers needs one."""

    def doubts(self, question: Question, confidence: float) -> list[str]: ...


FORMATS: dict[str, Callable[[Question, str], dict[str, Any]]] = {
    "vqa": lambda question, answer: {"question_id": question.id, "answer": answer},
    "vizwiz": lambda question, answer: {"image": question.image, "answer": answer},
    "visual7w": lambda question, answer: {
        "qa_id": question.id,
        "question": question.text,
        "candidates": [{"answer": answer}],
    },
}


def check_results_path(
    path: PathLike, questions: QuestionSet, inputs: Sequence[PathLike] = (), overwrite: bool = False
) -> None:
    """Refuse, before any work is done, what `write_results` could not write."""
    check_output(path, "results", inputs=[*questions.files, *inputs], overwrite=overwrite)
    if Path(path).suffix.lower() == ".json":
        require_distinct_ids(questions)


def write_results(
    path: PathLike,
    questions: QuestionSet,
    rankings: Sequence[Ranking],
    overwrite: bool = False,
    *,
    runs: Sequence[Doubting] = (),
) -> None:
    """Write the benchmark's JSON, or as CSV the user's columns and the ranked answers.

    Args:
        overwrite: Whether to replace a file other than results as this function left them.
            The questions' own files are never replaced.
        runs: Those that gave the rankings. A CSV then ends with `sure` and `warnings`.
    """
    check_results_path(path, questions, overwrite=overwrite)
    pairs = list(zip(questions, rankings, strict=True))
    if Path(path).suffix.lower() == ".json":
        entry = FORMATS[questions.results_format]
        write_json(path, [entry(q, ranking[0].answer) for q, ranking in pairs], indent=None)
        return
    own = [
        q.columns or {"question_id": str(q.id), "image": q.image, "question": q.text}
        for q in questions
    ]
    names = list(dict.fromkeys(name for columns in own for name in columns))
    header, top = list(names), max(map(len, rankings))
    ranked = [f"{name}_{n + 1}" for n in range(top) for name in ("prediction", "confidence")]
    for name in [*ranked, *(TRUST_COLUMNS if runs else ())]:
        while name in header:
            name = f"new_{name}"
        header.append(name)

    def row(columns: Mapping[str, str], question: Question, ranking: Ranking) -> list[str]:
        cells = [columns.get(name, "") for name in names]
        cells += [cell for answer, score in ranking for cell in (answer, f"{score:.4f}")]
        if runs:
            cells += ["", ""] * (top - len(ranking)) + trust_cells(runs, question, ranking)
        return cells

    write_csv(path, header, map(row, own, questions, rankings))


def trust_cells(runs: Sequence[Doubting], question: Question, ranking: Ranking) -> list[str]:
    """`TRUST_COLUMNS` for one answer. That of several runs is sure only if none has a doubt."""
    warnings = dict.fromkeys(w for run in runs for w in run.doubts(question, ranking[0].score))
    return ["false" if warnings else "true", " ".join(warnings)]


def write_csv(
    path: PathLike, header: Sequence[str], rows: Any, encoding: str = "utf-8-sig"
) -> None:
    """CSV that a spreadsheet never runs as a formula. Excel needs the byte-order mark."""

    def as_text(cell: object) -> str:
        text = "" if cell is None else str(cell)
        is_number = re.fullmatch(r"[+-]?\d+(\.\d+)?", text)
        return f"'{text}" if re.match(r"[\t\r]|\s*[=+\-@]", text) and not is_number else text

    with replacing(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def score(results: PathLike, questions: Questions) -> dict[str, Any]:
    """Score a results file. It must answer every question exactly once."""
    questions = default_split(as_questions(questions), "test", "val")
    require_distinct_ids(questions)
    entries = read_json(results)
    if not isinstance(entries, list):
        raise InputError(f'{results} must be a list of {{"question_id": ..., "answer": ...}}.')
    given = [_entry(entry, f"{results}, entry {n}") for n, entry in enumerate(entries, 1)]
    if questions.is_official:
        _require_official_form(results)
    by_image = bool(entries) and not entries[0].keys() & {"question_id", "qa_id"}
    expected = [question.image if by_image else str(question.id) for question in questions]
    answers, known = dict(given), set(expected)
    faults = {
        "missing": [name for name in expected if name not in answers],
        "repeated": [name for name, n in Counter(name for name, _ in given).items() if n > 1],
        "unknown": [name for name in answers if name not in known],
    }
    if any(faults.values()):
        found = (f"{len(ids):,} {kind} ({listing(ids, 3)})" for kind, ids in faults.items() if ids)
        raise InputError(
            f"{results} must answer each of the {len(questions):,} questions in "
            f"{questions.source} once. Ids: {'; '.join(found)}."
        )
    return score_answers([answers[name] for name in expected], questions)


def _require_official_form(results: PathLike) -> None:
    """Refuse what the VQA challenge's server would, so that a submission is not wasted."""
    rejected = "which the VQA challenge's server rejects"
    try:
        entries = json.loads(read_text(results))
    except json.JSONDecodeError:
        raise InputError(f"{results} is JSON Lines, {rejected}. Write one JSON list.") from None
    for number, entry in enumerate(entries, 1):
        given_id, answer = entry.get("question_id"), entry.get("answer")
        if not (isinstance(given_id, int | float) and isinstance(answer, str)):
            raise InputError(
                f"{results}, entry {number}: {json.dumps(entry)}, {rejected}. Write the "
                "question_id as a number, without quotes, and the answer as a string."
            )


def _entry(entry: Any, place: str) -> tuple[str, str]:
    try:
        name = next(entry[key] for key in ("question_id", "qa_id", "image") if key in entry)
        answer = (entry["candidates"][0] if "candidates" in entry else entry)["answer"]
        if not isinstance(answer, str | int):
            raise TypeError
    except (StopIteration, LookupError, TypeError):
        raise InputError(f"{place}: expected a question_id and an answer. Found: {entry}") from None
    return str(name), str(answer)
