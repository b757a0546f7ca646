"""Finding the table in a JSON document."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.cells import shown
from keras_vqa.questions.columns import Columns
from keras_vqa.questions.conversations import is_conversation
from keras_vqa.questions.rows import Origin, Row, header_of, numbered
from keras_vqa.questions.splits import split_kind


def json_rows(document: Any, columns: Columns, source: str, origin: Origin) -> list[Row]:
    """The records of a list, or of an object that holds them by id, column, split or photo."""
    if isinstance(document, list):
        for number, record in enumerate(document, 1):
            if not isinstance(record, dict):
                raise InputError(
                    f"{source}, record {number}: expected an object with named fields."
                )
        return numbered(document, origin)

    if (by_column := _by_column(document, columns)) is not None:
        return numbered(by_column, origin)
    tables = {key: value for key, value in document.items() if _is_table(value)}
    if not tables and _is_table(document):
        return _keyed(document, columns, origin)
    lacks = {key: columns.missing(next(iter(_records(value)))) for key, value in tables.items()}
    if not tables or (all(lacks.values()) and _is_record(document, columns)):
        return numbered([document], origin)
    asking = {key: tables[key] for key in tables if "question" not in lacks[key]} or tables
    if split_kind(shown(document.get("split"))):
        origin = replace(origin, split=document["split"])
    if all(map(split_kind, asking)):
        return [
            row._replace(place=f"{key}, {row.place}")
            for key, value in asking.items()
            for row in json_rows(value, columns, source, replace(origin, split=key))
        ]
    if all(lacks[key] == ["image"] and (len(asking) > 1 or "." in key) for key in asking):
        return [
            Row(f"{key}, {row.place}", {"image": key} | row.cells, origin)
            for key, value in asking.items()
            for row in json_rows(value, columns, source, origin)
        ]
    if len(asking) > 1:
        raise InputError(f"{source} must hold one list of questions. Found: {list(asking)[:10]}")
    rows = json_rows(next(iter(asking.values())), columns, source, origin)
    return _with_file_names(rows, document.get("images"), columns)


def _records(table: Any) -> Iterable[Any]:
    return table.values() if isinstance(table, dict) else table


def _is_table(value: Any) -> bool:
    """Whether it is a list of objects, or an object of them."""
    is_filled = isinstance(value, list | dict) and bool(value)
    return is_filled and all(isinstance(record, dict) for record in _records(value))


def _is_record(document: dict[str, Any], columns: Columns) -> bool:
    """Whether it is one record, as a JSON Lines file of one line gives."""
    names = columns.find(document).get("image", [])
    has_image = any(not isinstance(document[n], dict) and not _is_table(document[n]) for n in names)
    return has_image or any(map(is_conversation, document.values()))


def _by_column(document: dict[str, Any], columns: Columns) -> list[dict[str, Any]] | None:
    """The records of a table that pandas or Hugging Face wrote column by column."""
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(type(r) is list for r in data):
        return [dict(zip(names, row, strict=False)) for row in data]
    values = list(document.values())
    if not all(isinstance(value, list | dict) for value in values):
        return None
    keys = {tuple(v) if isinstance(v, dict) else len(v) for v in values}
    roles = columns.find(document)
    if len(keys) != 1 or not roles.keys() >= {"image", "question"}:
        return None
    if _is_table(document[roles["question"][0]]):
        return None
    rows = zip(*map(_records, values), strict=True)
    return [dict(zip(document, row, strict=True)) for row in rows]


def _keyed(document: dict[str, Any], columns: Columns, origin: Origin) -> list[Row]:
    """Records under keys, which are their ids, or else name their photos."""
    roles = columns.find({name: None for record in document.values() for name in record})
    is_photo = "image" not in roles and all("." in key for key in document)
    name = "image" if is_photo else "key" if "id" in roles else "question_id"
    return [Row(f"key {key}", {name: key} | record, origin) for key, record in document.items()]


def _with_file_names(rows: list[Row], images: Any, columns: Columns) -> list[Row]:
    """Look up each row's image in the document's list of images, as COCO's files have one."""
    if not isinstance(images, list | dict) or "image" not in (
        roles := columns.find(header_of(rows))
    ):
        return rows
    files = {}
    for key, image in images.items() if isinstance(images, dict) else enumerate(images):
        if isinstance(image, dict):
            named = Columns({"id": "id,image_id"}).find(image)
            if "image" in named and ("id" in named or isinstance(images, dict)):
                files[shown(image[named["id"][0]] if "id" in named else key)] = image[
                    named["image"][0]
                ]
        elif isinstance(images, dict):
            files[str(key)] = image
    name = roles["image"][0]
    for row in rows:
        row.cells[name] = files.get(shown(row.cells.get(name)), row.cells.get(name))
    return rows
