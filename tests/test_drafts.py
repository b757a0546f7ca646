import csv
import os
import shutil
from types import SimpleNamespace

import openpyxl
import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.drafts import about_every_photo, write_draft
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.photos import PhotoFolders
from keras_vqa.scoring import Candidate
from tests.cli.test_commands import command
from tests.support import normal

COLOUR, OFF_TOPIC = "What colour is the square?", "Who painted it?"
NAMES = ("=1+1.png", "-a.png", "@b, 'c'.png", ' d "e".png', "[1].png", "test/é\n日.png", "007.png")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def doubting(*warnings):
    return SimpleNamespace(doubts=lambda question, confidence: list(warnings))


@pytest.fixture
def photos(shapes, tmp_path):
    (tmp_path / "photos" / "test").mkdir(parents=True)
    for number, name in enumerate(NAMES):
        shutil.copy(shapes / "photos" / f"photo{number}.png", tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_a_draft_gives_what_ask_does(photo_run, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(keras_vqa, "load", lambda path: photo_run)  # It is compiled already.
    out, asking = tmp_path / "draft.csv", ["--question", COLOUR, "--question", OFF_TOPIC]
    assert "14 answers" in command("predict", "run", "--images", photos, *asking, "--out", out)
    rows, folder = table(out), PhotoFolders(photos)
    for row, question in zip(rows, keras_vqa.read_questions(out), strict=True):
        answer = photo_run.ask(folder.path(folder.index.position(question.image)), question.text)
        assert question.answers == (answer.answer,)
        assert float(row["confidence"]) == pytest.approx(answer.score, abs=2e-3)
        assert row["sure"] == str(answer.sure).lower()
        assert row["warnings"] == " ".join(answer.warnings)
    assert {row["sure"] for row in rows} == {"true", "false"}

    # Its answers may be someone's work, even if the file is as it was written.
    with pytest.raises(InputError, match="may hold your corrections"):
        keras_vqa.draft(photo_run, COLOUR, out, images=photos)
    with pytest.raises(InputError, match="overwrite"):
        keras_vqa.write_results(out, about_every_photo(COLOUR, photos, None), [])
    keras_vqa.draft(photo_run, [COLOUR, OFF_TOPIC], out, images=photos, overwrite=True)
    assert table(out) == rows

    command("predict", "run", out, "--images", photos, "--with", "run", "--out", tmp_path / "r.csv")
    again = table(tmp_path / "r.csv")
    assert [row["new_warnings"] for row in again] == [row["warnings"] for row in rows]


def test_odd_names_and_formulas_come_back_as_they_were(photos, tmp_path):
    questions = about_every_photo(["=A1?", "- or +?"], photos, None)
    answers = ["+ve", "-", "=2", "@home", "-3", "'tis", "train"] * 2
    rankings = [[Candidate(answer, 0.9), Candidate("=B2", 0.1)] for answer in answers]
    write_draft(tmp_path / "draft.csv", questions, rankings, [doubting()])
    rows, book = table(tmp_path / "draft.csv"), openpyxl.Workbook()
    assert {c for row in rows for c in row.values() if c.startswith(tuple("=+-@"))} == {"-3"}
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save(tmp_path / "draft.xlsx")
    index = PhotoFolders(photos).index
    for name in ("draft.csv", "draft.xlsx"):
        read = keras_vqa.read_questions(tmp_path / name)
        found = index.positions(read.images)
        assert [(index.names[found[q.image]], q.text, *q.answers, q.split) for q in read] == [
            (q.image, q.text, answer, "") for q, answer in zip(questions, answers, strict=True)
        ]


def test_a_store_stands_for_the_photos(tmp_path):
    image = ImageFeatures.of_grid(normal(4, 3), normal(3))
    write_store(tmp_path / "f.h5", [("a", image), ("b", image)], EncoderId("test"))
    asked = about_every_photo(["Why?", "How?", " Why?"], None, tmp_path / "f.h5")
    assert [f"{q.image} {q.text}" for q in asked] == ["a Why?", "a How?", "b Why?", "b How?"]


def test_predictions_end_with_every_runs_doubts_and_can_be_written_again(photos, tmp_path):
    questions, out = about_every_photo(COLOUR, photos, None), tmp_path / "r.csv"
    rankings = [[Candidate("a", 0.75), Candidate("b", 0.25)]] * 6 + [[Candidate("a", 1.0)]]
    keras_vqa.write_results(out, questions, rankings)
    released = list(table(out)[0])
    for runs, trust in [
        ([doubting()], ("true", "")),
        ([doubting("One."), doubting("One.", "Two.")], ("false", "One. Two.")),
        ([doubting()], ("true", "")),
    ]:
        keras_vqa.write_results(out, questions, rankings, runs=runs)
        assert list(table(out)[0]) == [*released, "sure", "warnings"]
        assert {(row["sure"], row["warnings"]) for row in table(out)} == {trust}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--images photos --out d.csv", "Give either files"),
        ("--images photos --question Why? How? --out d.csv", r"with How\? as a file"),
        ("--images photos --question Why? --split test --out d.csv", "for files of questions"),
        ("--images photos --question Why? --out d.json", "must end in .csv"),
        ("--images photos --question= --out d.csv", "question is empty"),
        ("--question Why? --out d.csv", "Give the photos"),
    ],
)
def test_a_mistake_is_refused_before_the_run_is_opened(photos, monkeypatch, arguments, message):
    monkeypatch.chdir(photos.parent)
    with pytest.raises(InputError, match=message):
        command("predict", "nowhere", *arguments.split())


def test_a_name_that_no_table_can_hold_is_refused_before_the_work(photos):
    shutil.copy(photos / NAMES[0], photos / os.fsdecode(b"caf\xe9.png"))
    with pytest.raises(InputError, match=r"Rename.*caf"):
        about_every_photo(COLOUR, photos, None)
