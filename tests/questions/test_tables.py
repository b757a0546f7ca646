import csv
import datetime
import gzip
import io
import json
import re
import time

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_vqa import InputError, read_questions

ROWS = [
    ("a.jpg", "What is on the café table, left?", "None"),
    ("b.jpg", "Which agent?", "007"),
    ("b.jpg", "Is it déjà vu?", "TRUE"),
    ("c.jpg", "How many?", "2"),
    ("c.jpg", "Which region?", "NA"),
]


def table(delimiter=",", header=("image", "question", "answer"), rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows([header, *rows])
    return text.getvalue()


def read(tmp_path, content, **options):
    path = tmp_path / "questions"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_questions(path, **options)


def triples(questions):
    return [(q.image, q.text, *q.answers) for q in questions]


RECORDS = [dict(zip(("Image Name", "question", "answer"), row, strict=True)) for row in ROWS]
FORMS = {
    "semicolons": "sep=;\r\n" + table(";"),
    "tabs": table("\t", lineterminator="\n"),
    "old mac": table(lineterminator="\r"),
    "byte-order mark": table().encode("utf-8-sig"),
    "windows": table().encode("cp1252"),
    "excel unicode": table("\t").encode("utf-16"),
    "gzip": gzip.compress(table().encode()),
    "header spelling": table(header=(" File Name", "QUESTION ", "Correct_Answer")),
    "title and blanks": "My questions,,\n\n" + table() + ",,\n\n",
    "extra columns": table(
        header=("note", "image", "question", "answer", ""), rows=[("x", *r, "") for r in ROWS]
    ),
    "json": json.dumps(RECORDS, indent=1),
    "wrapped json": json.dumps({"version": 1, "data": RECORDS}),
    "json lines": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    questions = read(tmp_path, FORMS[form])
    assert triples(questions) == ROWS
    assert [q.id for q in questions] == list(range(5))
    assert questions.scorer == "exact"


@pytest.mark.parametrize(
    ("code_page", "question", "answer"),
    [
        ("cp1252", "What does it cost?", "£5"),
        ("cp1252", "What is the red thing?", "piñata"),
        ("cp1252", "Où est le chat ?", "à gauche"),
        ("cp1252", "Which dessert is it?", "crème brûlée"),
        ("cp1250", "Jaki kolor ma książka?", "żółty"),
        ("cp1250", "Kolik je židlí?", "čtyři"),
        ("cp1251", "Что на столе?", "чайник"),
        ("cp1253", "Πόσες καρέκλες;", "δύο"),
        ("cp1254", "Kapı ne renk?", "kırmızı"),
        ("cp1255", "מה יש על השולחן?", "ספר"),
        ("cp1256", "ما لون الباب؟", "أبيض"),
        ("cp1257", "Kiek kėdžių?", "trys"),
        ("cp874", "ประตูสีอะไร", "สีขาว"),
        ("cp932", "ドアは何色ですか", "白"),
        ("cp936", "门是什么颜色的", "白色"),
        ("cp950", "門是什麼顏色的", "白色"),
        ("cp949", "문은 무슨 색인가요?", "흰색"),
    ],
    ids=range(17),
)
def test_excels_code_pages_keep_their_letters(tmp_path, code_page, question, answer):
    rows = [("a.jpg", question, answer)]
    assert triples(read(tmp_path, table(rows=rows).encode(code_page))) == rows


def test_a_letter_far_down_a_file_decides_its_encoding(tmp_path):
    rows = [("a.jpg", "What is this thing?" * 50, "cat")] * 300 + [("b.jpg", "Where?", "café")]
    for encoding in ("utf-8", "cp1252"):
        assert triples(read(tmp_path, table(rows=rows).encode(encoding))) == rows


def test_excel_cells_stay_as_they_were_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    sheet.append(["A title"])
    sheet.append(["Photo", "Question", "Answer"])
    cells = [
        (7, "000"),
        (True, "General"),
        (2.0, "General"),
        (0.5, "0%"),
        (datetime.time(10, 30), "h:mm"),
    ]
    for value, shown_as in cells:
        sheet.append(["a.jpg", "What?", value])
        sheet.cell(sheet.max_row, 3).number_format = shown_as
    book.save(tmp_path / "q.xlsx")
    assert [q.answers[0] for q in read_questions(tmp_path / "q.xlsx")] == [
        "007",
        "TRUE",
        "2",
        "50%",
        "10:30",
    ]


def test_a_coloured_cell_far_away_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [("image", "question", "answer"), *ROWS]:
        book.active.append(row)
    book.active["Z1048576"].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(tmp_path / "q.xlsx")
    began = time.process_time()
    assert triples(read_questions(tmp_path / "q.xlsx")) == ROWS
    assert time.process_time() - began < 3


cells = (
    st.text(st.characters(exclude_categories=["C", "Z"], include_characters=' ,;"\n'), min_size=1)
    .map(str.strip)
    .filter(lambda cell: cell and not re.match(r"[\[{(]|file://|data:|.*(\.0|<.?image)", cell))
)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, rows, delimiter):
    content = table(delimiter, rows=rows)
    assert triples(read(tmp_path_factory.getbasetemp(), content)) == rows


def test_optional_columns(tmp_path):
    text = "qid,img,prompt,answers,options,split,type\n"
    text += "q1,a,Hm?,red|Red,red|blue|green,train,colour\n"
    text += "7,b,So?,B,\"['x', 'y']\",Valid,other\n"
    first, second = read(tmp_path, text)
    assert (first.id, first.answers, set(first.choices)) == (
        "q1",
        ("red", "Red"),
        {"red", "blue", "green"},
    )
    assert (second.id, second.answers, second.types) == (7, ("y",), {"type": "other"})
    assert [q.id for q in read(tmp_path, text, split="val")] == [7]
    assert len(read(tmp_path, text, split="train+val")) == 2


def test_lettered_choices_and_numbered_answers(tmp_path):
    (question,) = read(tmp_path, "image,question,A,B,C,answer\na,Hm?,cat,dog,,b\n")
    assert (question.answers, set(question.choices)) == (("dog",), {"cat", "dog"})
    (question,) = read(tmp_path, "image,question,answer_1,answer_2\na,Hm?,cat,kitten\n")
    assert question.answers == ("cat", "kitten")


def test_unusual_columns_are_mapped(tmp_path):
    text = table(header=("Bild", "Frage", "Antwort"))
    with pytest.raises(InputError, match=r"Bild,Frage.*`columns="):
        read(tmp_path, text)
    columns = {"image": "Bild", "question": "Frage", "answer": "Antwort"}
    assert triples(read(tmp_path, text, columns=columns)) == ROWS
    with pytest.raises(InputError, match="no column 'Nope'"):
        read(tmp_path, text, columns=columns | {"answer": "Nope"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,question,answer\na,Hm?,x\n\nb, ,y\n", "row 4: The question is empty"),
        ("image,question,answer\na,Hm?,x\nb,So?,\n", "row 3: The answer is empty"),
        ("image,question,answer\n,Hm?,x\n", "row 2: The 'image' cell is empty"),
        ("image,question,answer\na,Red, or blue?,x\n", "row 2: more cells"),
        ('image,question,answer\na,"Hm?,x\nb,So?,y\n', "line 2"),
        ("image,question,answer,answer\na,Hm?,x,y\n", "two columns named 'answer'"),
        ("image,question,answer,choices\na,Hm?,2,x|y\n", "not one of the choices"),
        ("image,question,answer,choices\na,Hm?,0," + "|".join(map(str, range(21))), "2 to 20"),
        ("image,question,answer\na," + "x" * 10_001 + ",y", "over 10,000"),
        ("image,question,answer\n", "no questions"),
        ('[{"image": "a",\n "question": }]', "line 2: broken JSON"),
        ('// Mine\n[{"image": "a", "question": "Hm?"}]', "line 1: broken JSON"),
        ("image,question,answer,choices\na,Hm?,,x|y\nb,So?,1,x|y", "row 2: The answer is empty"),
        ("[[1, 2]]", "record 1"),
        ("", "is empty"),
        (
            "image,Frage,answer\na,Hm?,x",
            r"no question column.*Frage.*`columns={'question': 'NAME'}`",
        ),
        ('{"Bild": "a", "question": "Hm?"}', r"has no image column. It has: Bild, question\."),
        ("a|Hm?|x\nb|So?|y", r"add a first line.*'image\|question\|answer'"),
        ('[{"data": {"image": "a", "q1": "Hm?"}, "notes": []}]', "inside 'data'.*flat table"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PAR1" + bytes(100), "cut short or damaged"),
        (bytes(range(256)), "is not text"),
        ("image,question,answer\na,Où?,café".encode()[:-1], "cut off"),
    ],
    ids=range(23),
)
def test_mistakes_are_named_by_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_vqa_rad_reads_as_it_stands(real_data):
    questions = read_questions(real_data / "vqa-rad" / "trainset.json")
    assert (len(questions), questions[0].id, questions[0].image) == (3064, 1, "synpic54610.jpg")
    assert {q.types["answer_type"] for q in questions} == {"OPEN", "CLOSED"}


def test_json_from_pandas_keeps_whole_numbers(tmp_path):
    (question,) = read(
        tmp_path, '[{"id": 7.0, "image": 25.0, "question": "Hm?", "answer": 2.50, "type": NaN}]'
    )
    assert (question.id, question.image, question.answers, question.types) == (
        7,
        "25",
        ("2.50",),
        {},
    )
