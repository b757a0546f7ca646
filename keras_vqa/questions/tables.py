"""Users' own tables, as questions."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.questions.columns import Columns, split_column
from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.questions.sheets import Row, no_header

_VOTES_FOR_VQA_ACCURACY = 10
_TYPES = ("type", "answer_type", "question_type")


def read_table(rows: Sequence[Row], columns: Columns, source: str) -> QuestionSet:
    header = list(dict.fromkeys(name for _, cells in rows for name in cells))
    if not columns.is_header(header):
        raise no_header(header, source) if rows else InputError(f"{source} has no questions.")
    roles = columns.find(header)
    if absent := [name for role, name in columns.mapping.items() if name and role not in roles]:
        raise InputError(f"{source} has no column `{absent[0]}`. It has: {listing(header, 30)}.")
    taken = {name for role in roles.keys() - {"split", *_TYPES} for name in roles[role]}
    free = [] if "split" in columns.mapping else [name for name in header if name not in taken]
    if split := split_column([cells for _, cells in rows], free, source):
        key = "split" if roles.get("split") == [split] else "marks"
        roles = {r: n for r, n in roles.items() if n != [split] and r != "split"} | {key: [split]}
    questions, problems = [], []
    for position, (place, cells) in enumerate(rows):
        try:
            questions.append(_question(position, cells, roles))
        except InputError as error:
            problems.append(f"{place}: {error}")
    # A split may have no answers at all, but not just a few rows without.
    answered_splits = {question.split for question in questions if question.answers}
    if not problems:
        problems = [
            f"{place}: The answer is empty."
            for (place, _), question in zip(rows, questions, strict=True)
            if not question.answers and question.split in answered_splits
        ]
    if problems:
        raise InputError(f"{source}, " + listing(problems, 20, separator="\n  "))
    votes = [len(question.answers) for question in questions if question.answers]
    is_vizwiz = "id" not in roles and all(q.image.startswith("VizWiz_") for q in questions)
    scorer = "vqa" if min(votes, default=0) >= _VOTES_FOR_VQA_ACCURACY else "exact"
    if is_vizwiz and max(votes, default=10) >= _VOTES_FOR_VQA_ACCURACY:
        scorer = "vizwiz"
    return QuestionSet(questions, scorer, "vizwiz" if is_vizwiz else "vqa", source)


def _question(position: int, cells: dict[str, Any], roles: dict[str, list[str]]) -> Question:
    def one(role: str) -> str:
        return _text(cells.get(roles[role][0])) if role in roles else ""

    def several(role: str, is_list: bool = True) -> list[str]:
        values = [cells.get(name) for name in roles.get(role, ())]
        if len(values) == 1 and (is_list or isinstance(values[0], list)):
            values = _items(values[0])
        return [_text(value) for value in values]

    for role in ("image", "id", "split"):
        if role in roles and not one(role):
            raise InputError(f"The `{roles[role][0]}` cell is empty.")
    answers = tuple(filter(None, several("answers"))) or tuple(
        filter(None, several("answer", False))
    )
    if any(choices := several("choices")):
        answers = tuple(_among(answer, choices) for answer in answers)
    given_id = one("id") or str(position)
    return Question(
        int(given_id) if re.fullmatch(r"0|[1-9][0-9]{0,17}", given_id) else given_id,
        one("image"),
        one("question"),
        answers,
        tuple(filter(None, choices)),
        one("split") or one("marks"),
        {role: one(role) for role in _TYPES if one(role)},
        {name: _text(value) for name, value in cells.items() if name},
    )


def _among(answer: str, choices: list[str]) -> str:
    """The answer, or the choice that its letter stands for."""
    if answer.casefold() in map(str.casefold, choices):
        return answer
    lettered = dict(zip("ABCDEFGHIJKLMNOPQRST", choices, strict=False))
    if not lettered.get(answer.upper()):
        raise InputError(
            f"The answer {answer!r} is not one of the choices {choices}. Give its text or its "
            "letter, and separate choices in one cell with |."
        )
    return lettered[answer.upper()]


def _items(value: Any) -> list[Any]:
    """A list, as JSON has it, as pandas prints it, or separated by `|` or `;`."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list) else [value]
    if value.strip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError):
            return list(ast.literal_eval(value.strip()))
    return list(value.split("|" if "|" in value else ";"))


def _text(value: Any) -> str:
    if isinstance(value, dict) and "answer" in value:
        value = value["answer"]
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
