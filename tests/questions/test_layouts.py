"""One table, written in every layout, reads the same."""

import csv
import json
from itertools import groupby

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_vqa import read_questions


def as_json(path, content):
    path.write_text(json.dumps(content, ensure_ascii=False), "utf-8")


def as_lines(path, records):
    path.write_text("\n".join(map(json.dumps, records)))


def cells(records):
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *([record.get(name) for name in header] for record in records)]


def as_csv(path, records, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(cells(records))


def as_xlsx(path, records):
    book = openpyxl.Workbook()
    for row in cells(records):
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(path)


def as_parquet(path, records):
    header, *rows = cells(records)
    columns = zip(header, zip(*rows, strict=True), strict=True)
    pyarrow.parquet.write_table(pyarrow.table(dict(columns)), path)


def by_photo(shape):
    def records(rows):
        return [{"image": i} | shape(list(g)) for i, g in groupby(rows, lambda row: row["image"])]

    return records


def turns(rows, speaker, words, names, wrap=str):
    said = [pair for r in rows for pair in zip(names, (r["question"], r["answer"]), strict=True)]
    return [{speaker: name, words: wrap(text)} for name, text in said]


def parts(text):
    return [{"type": "text", "text": text}]


def numbered(rows):
    return {
        f"{key}{n}": r[key] for n, r in enumerate(rows, 1) for key in ("question", "answer")
    } | ({} if len(rows) > 1 else {"question2": None, "answer2": None})


SHAPES = {
    "flat": list,
    "listed answers": lambda rows: [r | {"answer": [r["answer"]]} for r in rows],
    "lettered": lambda rows: [r | {"A": "?", "B": r["answer"], "answer": "(B)"} for r in rows],
    "position": lambda rows: [r | {"choices": [r["answer"], "?"], "answer": 0} for r in rows],
    "llava": by_photo(lambda g: {"conversations": turns(g, "from", "value", ("human", "gpt"))}),
    "parts": by_photo(
        lambda g: {"messages": turns(g, "role", "content", ("user", "assistant"), parts)}
    ),
    "lists": by_photo(lambda g: {f"{k}s": [r[k] for r in g] for k in ("question", "answer")}),
    "inner": by_photo(lambda g: {"qa": [{"q": r["question"], "a": r["answer"]} for r in g]}),
    "numbered": by_photo(numbered),
}
WRITERS = [as_json, as_lines, as_csv, as_xlsx, as_parquet]


def in_columns(rows, gather):
    return {key: gather([row[key] for row in rows]) for key in rows[0]}


DOCUMENTS = {
    "keyed": lambda rows: {f"0{n}": row for n, row in enumerate(rows)},
    "wrapped": lambda rows: {"info": {"year": 1}, "licenses": [{"id": 1}], "data": rows},
    "by column": lambda rows: in_columns(rows, list),
    "by column and index": lambda rows: in_columns(rows, lambda cells: dict(enumerate(cells))),
    "header apart": lambda rows: {"columns": cells(rows)[0], "data": cells(rows)[1:]},
    "by photo": lambda rows: {
        image: [{"question": r["question"], "answer": r["answer"]} for r in group]
        for image, group in groupby(rows, lambda row: row["image"])
    },
    "images apart": lambda rows: {
        "images": [{"id": n + 5, "file_name": row["image"]} for n, row in enumerate(rows)],
        "annotations": [
            {"image_id": n + 5, "question": r["question"], "answer": r["answer"]}
            for n, r in enumerate(rows)
        ],
    },
}

words = st.text("abé猫 ,;|'\"\\:?]-1\n", max_size=8).map(lambda text: f"w{text}".strip())
answers = words | st.sampled_from(["007", "2", "2.5", "NA", "None", "nan", "true", "-1"])
tables = st.lists(st.tuples(st.sampled_from("ab"), words, answers), min_size=1, max_size=4).map(
    lambda rows: [{"image": f"{i}.jpg", "question": q, "answer": a} for i, q, a in sorted(rows)]
)


def records(questions):
    return [
        {"image": q.image, "question": q.text, "answer": "+".join(q.answers)} for q in questions
    ]


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=8)
@given(rows=tables)
def test_every_shape_in_every_format(tmp_path_factory, shape, rows):
    path, shaped = tmp_path_factory.getbasetemp() / "layout", SHAPES[shape](rows)
    assert records(read_questions(shaped)) == rows
    for write in WRITERS:
        write(path, shaped)
        assert records(read_questions(path)) == rows, write.__name__


@settings(max_examples=20)
@given(rows=tables)
def test_every_json_document(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "document"
    for name, shape in DOCUMENTS.items():
        as_json(path, shape(rows))
        assert records(read_questions(path)) == rows, name


@given(st.lists(answers, min_size=1, max_size=30))
def test_numpy_lists_keep_their_items(given_answers):
    cell = str(np.array(given_answers, object))
    (question,) = read_questions([{"image": "a", "question": "Hm?", "answers": cell}])
    assert list(question.answers) == given_answers


@pytest.mark.parametrize("write", WRITERS)
def test_numbers_are_the_same_answers_in_every_format(tmp_path, write):
    write(
        tmp_path / "q", [{"image": 25.0, "question": "Hm?", "answer": n} for n in (2.0, 0.1, -7.0)]
    )
    read = [(q.image, *q.answers) for q in read_questions(tmp_path / "q")]
    assert read == [("25", "2"), ("25", "0.1"), ("25", "-7")]


def test_keys_are_ids_and_several_files_are_numbered_through(tmp_path):
    row = {"imageId": "9", "question": "Hm?", "types": {"kind": "query"}}
    as_json(tmp_path / "keyed", {"017": row, "18": row})
    as_json(tmp_path / "plain", [row])
    questions = read_questions(tmp_path / "keyed", columns={"type": "types.kind"})
    assert [(q.id, q.types["type"]) for q in questions] == [("017", "query"), (18, "query")]
    assert [q.id for q in read_questions([tmp_path / "plain"] * 2)] == [0, 1]
