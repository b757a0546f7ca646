"""Records that hold several questions, as one row for each question."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.questions.cells import Verbatim, listed, parsed, shown
from keras_vqa.questions.columns import ANSWER_ROLES, TYPES, Columns
from keras_vqa.questions.conversations import (
    Exchange,
    exchanges_in,
    is_conversation,
    photo_of_each,
)
from keras_vqa.questions.images import Embedded, images_in
from keras_vqa.questions.rows import Row, first_value, header_of, map_rows

Cells = dict[str, Any]
Table = tuple[list[Row], Columns]


def unfold(rows: list[Row], columns: Columns, source: str) -> Table:
    """Rows with one question each, and how to find their columns."""
    table = rows, columns
    for step in (
        _named_fields,
        _embedded_photos,
        _conversations,
        _inner_records,
        _numbered,
        _lists,
    ):
        table = step(*table, source)
    return table


def _each(split: Callable[[Cells], Iterable[Cells]], rows: list[Row], source: str) -> list[Row]:
    def parts(row: Row) -> list[Row]:
        return [Row(row.place, c, row.origin, n) for n, c in enumerate(split(row.cells), 1)]

    return [part for each in map_rows(parts, rows, source) for part in each]


def _without(cells: Cells, names: Sequence[str | None]) -> Cells:
    return {name: value for name, value in cells.items() if name not in names}


def _named_fields(rows: list[Row], columns: Columns, source: str) -> Table:
    """A field that the user names, as in `query.en`, becomes a column."""
    header = header_of(rows)
    for name in (name for names in columns.mapping.values() for name in names.split(",")):
        outer, *fields = name.split(".")
        if fields and outer in header and name not in header:
            values = [_field(row.cells.get(outer), fields) for row in rows]
            if not any(value is not None for value in values):
                raise InputError(f"{source} has no field {'.'.join(fields)!r} in {outer!r}.")
            pairs = zip(rows, values, strict=True)
            rows = [row._replace(cells=row.cells | {name: value}) for row, value in pairs]
    return rows, columns


def _field(value: Any, fields: Sequence[str]) -> Any:
    if not fields:
        return value
    if isinstance(value := parsed(value), list):
        return [_field(item, fields) for item in value]
    return _field(value.get(fields[0]), fields[1:]) if isinstance(value, dict) else None


def _embedded_photos(rows: list[Row], columns: Columns, source: str) -> Table:
    """Photos that came with the table are used rather than a column of their names."""

    def holds_photos(name: str) -> bool:
        value = first_value(rows, name)
        return isinstance(value[0] if isinstance(value, list) else value, Embedded)

    embedded = list(filter(holds_photos, header_of(rows)))
    usual = Columns().find(embedded).get("image")
    if "image" in columns.mapping or not (usual or len(embedded) == 1):
        return rows, columns
    names = usual or embedded
    kept = [row for row in rows if any(map(row.cells.get, names))]
    _note_text_only(len(rows) - len(kept), source)
    return kept, Columns(columns.mapping | {"image": ",".join(names)})


def _note_text_only(count: int, source: str) -> None:
    if count:
        note(f"{source}: {count:,} question(s) are about no photo and are left out.")


def _conversations(rows: list[Row], columns: Columns, source: str) -> Table:
    header = header_of(rows)
    roles = columns.find(header)
    chats = [name for name in header if is_conversation(parsed(first_value(rows, name)))]
    answering = [name for role in ANSWER_ROLES for name in roles.get(role, ())]
    asking = [name for name in roles.get("question", ()) if name in chats]
    is_plain = "question" in roles and (answering or "question" in columns.mapping)
    if not asking and (is_plain or len(chats) != 1):
        return rows, columns
    replying = [name for name in answering if name in chats]
    image_columns = roles.get("image", [])
    dropped = [*chats, *image_columns, *answering]

    def split(cells: Cells) -> list[Cells]:
        exchanges: list[Exchange] = []
        # Files that were put together may call the column differently from row to row.
        own = next((name for name in asking + chats if cells.get(name)), chats[0])
        for name in dict.fromkeys([own, *replying]):
            exchanges = exchanges_in(parsed(cells.get(name)), name, exchanges)
        if not exchanges:
            raise InputError(f"The {own!r} cell has no question.")
        photos = [image for name in image_columns for image in images_in(cells.get(name), name)]
        rest = _without(cells, dropped)
        parts = [
            dict(rest, image=photo, question=_item(each.question), answer=_item(each.answer))
            for each, photo in zip(exchanges, photo_of_each(exchanges, photos), strict=True)
        ]
        if exchanges[-1].answer is None and answering and not replying:
            parts[-1]["answer"] = cells.get(answering[0])
        return parts

    parts = _each(split, rows, source)
    kept = [row for row in parts if row.cells["image"]]
    if not kept:
        return [row._replace(cells=_without(row.cells, ["image"])) for row in rows], columns
    _note_text_only(len(parts) - len(kept), source)
    return kept, _renamed(columns, image="image", question="question")


def _renamed(columns: Columns, **names: str) -> Columns:
    """The columns once answers are under `answer`, to be read in the way that the user asked."""
    role = next((role for role in ANSWER_ROLES if columns.mapping.get(role)), "answer")
    return Columns(columns.without(*ANSWER_ROLES).mapping | names | {role: "answer"})


def _inner_records(rows: list[Row], columns: Columns, source: str) -> Table:
    """A column of objects with their own questions, which share the record's other cells."""
    header = header_of(rows)
    roles = columns.find(header)
    inner = columns.without("question") if "question" in roles else columns
    for name in roles.get("question", header):
        value = parsed(first_value(rows, name))
        first = value[0] if isinstance(value, list) and value else value
        if not isinstance(first, dict) or "question" not in (found := inner.find(first)):
            continue
        if isinstance(value, dict) and not (found | roles).keys() & set(ANSWER_ROLES):
            continue  # Its answers, if it has any, lie somewhere that is not plain.

        def split(cells: Cells, name: str = name) -> list[Cells]:
            records = parsed(cells.get(name)) or []
            records = records if isinstance(records, list) else [records]
            if not all(isinstance(record, dict) for record in records):
                raise InputError(f"The {name!r} cell must hold objects with named fields.")
            return [_without(cells, [name]) | record for record in records]

        return _each(split, rows, source), inner
    return rows, columns


def _numbered(rows: list[Row], columns: Columns, source: str) -> Table:
    """Columns such as `q1, q2, answer1, answer2`."""
    header = header_of(rows)
    if not (pairs := columns.numbered_pairs(header)):
        return rows, columns
    if any(columns.mapping.get(role) for role in ANSWER_ROLES) and len(pairs) == 1:
        return rows, columns
    dropped = [name for pair in pairs + Columns().numbered_pairs(header) for name in pair]

    def split(cells: Cells) -> list[Cells]:
        given = [(cells.get(question), cells.get(answer or "")) for question, answer in pairs]
        return [
            _without(cells, dropped) | {"question": question, "answer": answer}
            for question, answer in given
            if shown(question) or shown(answer)
        ]

    return _each(split, rows, source), _renamed(columns, question="question")


def _lists(rows: list[Row], columns: Columns, source: str) -> Table:
    """A list of questions, with lists of as many answers, and perhaps of ids, types or choices."""
    roles = columns.find(header_of(rows))
    asking = roles.get("question", [""])[0]
    if not any(isinstance(parsed(row.cells.get(asking)), list) for row in rows):
        return rows, columns
    answering = [name for role in ANSWER_ROLES for name in roles.get(role, ())]
    others = [name for role in ("image", "id", "weights", *TYPES) for name in roles.get(role, ())]

    def split(cells: Cells) -> list[Cells]:
        if not isinstance(questions := parsed(cells.get(asking)), list):
            return [cells]
        lists = {asking: questions}
        for name in (*answering, *others, *roles.get("choices", ())):
            value = parsed(cells.get(name))
            if name in answering:
                value = listed(value, name, is_separated=len(questions) > 1 and bool(value))
            fits = isinstance(value, list) and len(value) == len(questions)
            if fits and (name in answering + others or all(isinstance(v, list) for v in value)):
                lists[name] = value
            elif name in answering and shown(value) not in ("", "[]") and len(questions) != 1:
                raise InputError(
                    f"The {asking!r} cell lists {len(questions)} questions, so the {name!r} cell "
                    "must list as many answers."
                )
        return [
            cells | {name: _item(values[at]) for name, values in lists.items()}
            for at in range(len(questions))
        ]

    return _each(split, rows, source), columns


def _item(value: Any) -> Any:
    """A part of a cell, whose text is not to be taken for a list again."""
    return Verbatim(value) if type(value) is str else value
