import itertools
import json
import random

import pytest

from keras_vqa import InputError, read_questions
from keras_vqa.questions import Question, QuestionSet, hold_out
from keras_vqa.questions.splits import default_split, training_splits


def marked(*splits):
    """Each question's image is its split, so that it can be told after the marks are gone."""
    return QuestionSet([Question(0, split or "-", "Hm?", split=split) for split in splits])


def images(questions):
    return [question.image for question in questions or ()]


def table(path, column, values):
    rows = [f"{path.stem}{n},Hm?,yes,{value}" for n, value in enumerate(values)]
    path.write_text("\n".join([f"image,question,answer,{column}", *rows]))
    return path


def test_no_mixture_of_files_trains_on_val_or_test_unasked():
    kept_out = ["val", "Dev", "test", "test-dev", "val2014", "PublicTest", "ood_test"]
    for count in (1, 2, 3):
        for splits in itertools.combinations(["", "train", "Training", *kept_out], count):
            if set(splits) <= set(kept_out):
                with pytest.raises(InputError, match=r"none is for training.*`split`"):
                    training_splits(marked(*splits), None)
                continue
            train, held = training_splits(marked(*splits), None)
            assert images(train) == [s or "-" for s in splits if s not in kept_out]
            assert images(held) == [s for s in splits if s in ("val", "Dev", "val2014")]


@pytest.mark.parametrize(
    ("split", "train", "held"),
    [
        ("train", ["train", "-"], ["dev"]),
        ("train+val", ["train", "dev", "-"], []),
        ("test", ["test"], ["dev"]),
        ("Validation", ["dev"], []),
    ],
)
def test_a_named_split_is_trained_on(split, train, held):
    parts = training_splits(marked("train", "dev", "test", ""), split)
    assert list(map(images, parts)) == [train, held]


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_second_file_keeps_its_marks(tmp_path, split):
    plain, other = table(tmp_path / "a", "note", "xy"), table(tmp_path / "b", "split", [split])
    train, held = training_splits(read_questions([plain, other]), None)
    assert (images(train), images(held)) == (["a0", "a1"], ["b0"] * (split == "val"))
    assert len(training_splits(read_questions([plain, other]), f"train+{split}")[0]) == 3
    assert images(training_splits(read_questions(other), split)[0]) == ["b0"]


def test_a_training_file_is_not_scored_with_the_test_split(tmp_path, capsys):
    files = [table(tmp_path / "f", "split", ["train", "test"]), table(tmp_path / "t", "note", "xy")]
    assert images(default_split(read_questions(files), "test", "val")) == ["f1"]
    assert "2 question(s) that name no split" in capsys.readouterr().err
    assert images(read_questions(files, split="test")) == ["f1"]
    with pytest.raises(InputError, match="no test or val split"):
        default_split(marked("train", ""), "test", "val")


def test_a_lone_split_is_scored_whole():
    for split in ("", "train", "val", "chest"):
        assert len(default_split(marked(split, split), "test", "val")) == 2


@pytest.mark.parametrize("column", ["data_split", "fold", "phase", "usage", "type", "Teil"])
def test_a_split_column_is_known_by_its_values(tmp_path, column):
    path = table(tmp_path / "q", column, ["Training", "test", "valid", "train", ""])
    train, held = training_splits(read_questions(path), None)
    assert (images(train), images(held), train[0].types) == (["q0", "q3", "q4"], ["q2"], {})
    with pytest.raises(InputError, match="none is for training"):
        training_splits(read_questions(table(tmp_path / "t", column, ["test"] * 2)), None)
    assert len(training_splits(read_questions(path, columns={"split": ""}), None)[0]) == 5


@pytest.mark.parametrize(
    "values",
    [
        ["train", "bus", "train"],
        ["valid", "valid", "invalid"],
        ["valid"],
        ["blood test"],
        ["test", *"xy"],
    ],
)
def test_other_columns_are_not_taken_for_splits(tmp_path, values):
    assert {q.split for q in read_questions(table(tmp_path / "q", "topic", values))} == {""}


def test_the_column_with_split_values_wins_and_two_that_differ_are_refused(tmp_path):
    path = table(tmp_path / "q", "subset,phase", ["charts,train", "maps,test"])
    assert [q.split for q in read_questions(path)] == ["train", "test"]
    path = table(tmp_path / "q", "fold_1,fold_2", ["test,train", "train,test"])
    with pytest.raises(InputError, match="fold_1, fold_2"):
        read_questions(path)
    assert [q.split for q in read_questions(path, columns={"split": "fold_2"})] == ["train", "test"]


def test_a_test_fold_among_numbered_ones_is_not_trained_on():
    rows = [{"image": "a", "question": "Hm?", "fold": fold} for fold in (0, 1, 2, "test")]
    with pytest.raises(InputError, match="splits 0, 1, 2, test"):
        training_splits(read_questions(rows), None)
    assert len(training_splits(read_questions(rows), "0+1+2")[0]) == 3


def test_vqa_records_keep_their_marks(tmp_path):
    records = [{"question_id": 1, "image_id": 1, "question": "Hm?", "split": "valid"}]
    (tmp_path / "q").write_text(json.dumps({"questions": records}))
    with pytest.raises(InputError, match="marked val"):
        training_splits(read_questions(tmp_path / "q"), None)


def test_json_by_split_and_json_that_names_its_split(tmp_path):
    records = [{"image": "a", "question": "Hm?"}]
    for document, splits in [
        ({"train": records, "test": records}, ["train", "test"]),
        ({"split": "test", "path": "photos", "data": records}, ["test"]),
    ]:
        (tmp_path / "q").write_text(json.dumps(document))
        assert [(q.image, q.split) for q in read_questions(tmp_path / "q")] == [
            ("a", s) for s in splits
        ]


def test_a_misspelt_split_is_not_dropped_in_silence(tmp_path):
    for column in ("split", "phase"):
        path = table(tmp_path / "q", column, ["Training", "test", "trian"])
        with pytest.raises(InputError, match="test, train, trian"):
            default_split(read_questions(path), "train")


def test_validation_is_held_out_by_photo_under_any_spelling():
    questions = QuestionSet(
        [Question(n, f"p{n % 20:02}" + ".jpg" * (n % 3 == 0), "Hm?") for n in range(100)]
    )
    parts = hold_out(questions, 0.2, lambda image: image.removesuffix(".jpg"))
    train, held = ({q.id % 20 for q in part} for part in parts)
    assert held == set(random.Random(0).sample(range(20), 4))  # A resumed run relies on these.
    assert train == set(range(20)) - held
    assert hold_out(questions, 0) == (questions, None)
