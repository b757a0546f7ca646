"""Users' own tables, as questions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.answers import Weighted, answers_in, is_box, weighted
from keras_vqa.questions.cells import listed, parsed, shown, text, whole
from keras_vqa.questions.choices import READINGS, choices_in, settle
from keras_vqa.questions.columns import (
    ANSWER_ROLES,
    TYPES,
    Columns,
    Roles,
    missing_columns,
    split_column,
)
from keras_vqa.questions.conversations import PLACEHOLDER, several_photos
from keras_vqa.questions.images import images_in, locate
from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.questions.rows import Row, first_value, header_of, map_rows, refuse
from keras_vqa.questions.splits import split_kind
from keras_vqa.questions.unfolding import unfold

_VOTES_FOR_VQA_ACCURACY = 10
_OUTER_PLACEHOLDER = re.compile(rf"^{PLACEHOLDER}\s*|\s*{PLACEHOLDER}$")
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")


@dataclass(slots=True)
class _Entry:
    """What a row says, before the decisions that take the whole table."""

    row: Row
    id: str
    image: str
    text: str
    answers: Weighted
    choices: Sequence[str]
    split: str
    types: dict[str, str]

    @property
    def place(self) -> str:
        return self.row.place


def read_table(rows: list[Row], columns: Columns, source: str, first_id: int = 0) -> QuestionSet:
    """The questions in `rows`. Those without an id are numbered from `first_id`."""
    rows, columns = unfold(rows, columns, source)
    if not rows:
        raise InputError(f"{source} has no questions.")
    roles = _roles(rows, columns, source)
    entries = map_rows(lambda row: _entry(row, roles), rows, source)
    # A split may have no answers at all, but not just a few rows without.
    answered_splits = {entry.split for entry in entries if entry.answers}
    unanswered = [e for e in entries if not e.answers and e.split in answered_splits]
    refuse([(entry.place, "The answer is empty.") for entry in unanswered], source)
    _resolve_choices(entries, roles, source)
    _complete_ids(entries, first_id)
    photos = locate((entry.row.origin, entry.image) for entry in entries)
    for entry in entries:
        entry.image = photos.get((entry.row.origin, entry.image), (entry.image,))[0]

    questions = map_rows(_question, entries, source)

    is_vizwiz = "id" not in roles and all(q.image.startswith("VizWiz_") for q in questions)
    return QuestionSet(
        questions,
        scorer=_scorer(questions, is_vizwiz),
        results_format="vizwiz" if is_vizwiz else "vqa",
        source=source,
        photos=dict(photos.values()),
    )


def _roles(rows: Sequence[Row], columns: Columns, source: str) -> Roles:
    """The header's roles, and under `marks` a column that is a split by its values alone."""
    header = header_of(rows)
    roles = columns.find(header)
    needed = dict.fromkeys(["image", "question", *filter(columns.mapping.get, columns.mapping)])
    if missing := [role for role in needed if role not in roles]:
        firsts = {name: parsed(first_value(rows, name)) for name in header}
        holders = [
            n for n, v in firsts.items() if isinstance(v, dict) and "image" in columns.find(v)
        ]
        if "question" in missing and holders and not columns.mapping.get("question"):
            raise InputError(
                f"{source} has no {' and no '.join(missing)} column, and keeps its data inside "
                f"{holders[0]!r}. Export it as a flat table, such as CSV, with "
                "a column each for the image, the question and the answer."
            )
        raise missing_columns(missing, header, columns, source)
    if "split" in columns.mapping:
        return roles
    taken = {name for role in roles.keys() - {"split", *TYPES} for name in roles[role]}
    marks = split_column([r.cells for r in rows], (n for n in header if n not in taken), source)
    if marks and [marks] != roles.get("split"):
        return {r: n for r, n in roles.items() if n != [marks] and r != "split"} | {
            "marks": [marks]
        }
    if not marks and any(row.origin.split for row in rows):
        roles.pop("split", None)  # A column such as `subset`, in a file that names the split.
    return roles


def _entry(row: Row, roles: Roles) -> _Entry:
    cells = row.cells
    images = [image for name in roles["image"] for image in images_in(cells.get(name), name)]
    if len(set(images)) > 1:
        raise several_photos(len(set(images)))
    own_id, split = _one(cells, roles.get("id")), _split(row, roles)
    for role, value in (("image", images), ("id", own_id), ("split", split)):
        if not value and role in roles:
            raise InputError(f"The {roles[role][0]!r} cell is empty.")
    asking = roles["question"][0]
    wording = text(parsed(cells.get(asking)), asking, "question")
    return _Entry(
        row,
        id=whole(own_id),
        image=images[0],
        text=_OUTER_PLACEHOLDER.sub("", wording) if "<" in wording else wording,
        answers=_answers(cells, roles),
        choices=_choices(cells, roles["choices"]) if "choices" in roles else (),
        split=split,
        types={r: label for r in TYPES if r in roles and (label := shown(cells.get(roles[r][0])))},
    )


def _one(cells: dict[str, Any], names: Sequence[str] | None) -> str:
    return text(cells.get(names[0]), names[0]) if names else ""


def _split(row: Row, roles: Roles) -> str:
    """The row's own mark, unless only its file says val or test."""
    own, files = _one(row.cells, roles.get("split") or roles.get("marks")), row.origin.split
    if own and split_kind(files) in ("val", "test") and split_kind(own) not in ("val", "test"):
        return files
    return own or files


def _answers(cells: dict[str, Any], roles: Roles) -> Weighted:
    """The answers under the first role that has any."""
    for role in ANSWER_ROLES:
        if role in roles:
            found = [
                pair
                for name in roles[role]
                for pair in _cell_answers(cells, name, role, roles)
                if pair[0]
            ]
            if found:
                return found
    return []


def _cell_answers(cells: dict[str, Any], name: str, role: str, roles: Roles) -> Weighted:
    if role == "answer_text":
        return [(shown(cells.get(name)), None)]
    value = listed(cells.get(name), name, is_separated=roles.get("answers") == [name])
    if not isinstance(value, list):
        return answers_in(value, name)
    if role == "answer" and is_box(value):
        raise InputError(
            f"The {name!r} cell holds {shown(value)}, which may be one answer or four. "
            f"Pass `columns={{'answer_text': {name!r}}}` for one, or "
            f"`columns={{'answers': {name!r}}}` for four."
        )
    weights = parsed(cells.get(roles["weights"][0])) if "weights" in roles else None
    if isinstance(weights, list) and len(weights) == len(value):
        return weighted(value, weights, roles["weights"][0])
    return answers_in(value, name)


def _choices(cells: dict[str, Any], names: Sequence[str]) -> list[str]:
    if len(names) == 1:
        return choices_in(listed(cells.get(names[0]), names[0], is_separated=True), names[0])
    return [text(cells.get(name), name) for name in names]


def _resolve_choices(entries: Sequence[_Entry], roles: Roles, source: str) -> None:
    """Turn letters and positions into the choices' text."""
    entries = [entry for entry in entries if any(entry.choices)]
    if cases := [(e.place, answer, e.choices) for e in entries for answer, _ in e.answers]:
        role = next(role for role in ANSWER_ROLES if role in roles)
        readings = [role] if role in READINGS else list(READINGS)
        choose = settle(cases, readings, ",".join(roles[role]), source).choose
        for entry in entries:
            entry.answers = [(choose(a, entry.choices), weight) for a, weight in entry.answers]


def _complete_ids(entries: Sequence[_Entry], first_id: int) -> None:
    """Number the questions without an id, and tell apart those that share their record's."""
    is_shared = any(e.row.part > 1 and e.id == entries[n - 1].id for n, e in enumerate(entries))
    for position, entry in enumerate(entries, first_id):
        if not entry.id:
            entry.id = str(position)
        elif is_shared:
            entry.id += f"-{entry.row.part}"


def _question(entry: _Entry) -> Question:
    answers, weights = zip(*entry.answers, strict=True) if entry.answers else ((), ())
    choices = tuple(filter(None, entry.choices))
    if len(answers) < _VOTES_FOR_VQA_ACCURACY:  # The benchmarks' scripts take votes as typed.
        answers, choices = tuple(map(whole, answers)), tuple(map(whole, choices))
    return Question(
        id=int(entry.id) if _INTEGER.fullmatch(entry.id) else entry.id,
        image=entry.image,
        text=entry.text,
        answers=answers,
        choices=choices,
        split=entry.split,
        types=entry.types,
        columns={name: shown(value) for name, value in entry.row.cells.items() if name},
        weights=tuple(weight or 1.0 for weight in weights) if any(weights) else (),
    )


def _scorer(questions: Sequence[Question], is_vizwiz: bool) -> str:
    if any(question.weights for question in questions):
        return "weighted"
    votes = [len(question.answers) for question in questions if question.answers]
    if is_vizwiz and (not votes or max(votes) >= _VOTES_FOR_VQA_ACCURACY):
        return "vizwiz"
    return "vqa" if min(votes, default=0) >= _VOTES_FOR_VQA_ACCURACY else "exact"
