import json

import pytest

import keras_vqa
from keras_vqa import InputError, read_questions
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.scoring import accuracies
from keras_vqa.training import prepare
from tests.support import normal


def saved(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def vqa_files(folder, name, images):
    questions = [{"image_id": i, "question": f"Why {i}?", "question_id": 10 * i} for i in images]
    votes = [
        {"answer": "Red" if n < 7 else "blue", "answer_confidence": "yes", "answer_id": n}
        for n in range(10)
    ]
    notes = [
        {
            "question_id": 10 * i,
            "image_id": i,
            "answers": votes,
            "answer_type": "other",
            "question_type": "why",
            "multiple_choice_answer": "red",
        }
        for i in reversed(images)
    ]
    return saved(folder / f"{name}_q", {"questions": questions}), saved(
        folder / f"{name}_a", {"annotations": notes}
    )


def features(folder, names):
    images = [(name, ImageFeatures.of_grid(normal(1, 4) + int(name), normal(4))) for name in names]
    return write_store(folder / "f.h5", images, EncoderId("test"))


def test_daquar_loses_every_image_id_in_both_forms(tmp_path):
    pairs = "what is on the desk in the image3 ?\nbook, tape_dispenser\n"
    pairs += "what is in th eimage9 near the wall of image9 ?\n2"
    triples = (
        "what is on the desk ?\nbook, tape_dispenser\nimage3\nwhat is near the wall ?\n2\nimage9\n"
    )
    for text in (pairs, triples):
        questions = read_questions(saved(tmp_path / "q", text))
        assert questions.scorer == "daquar"
        assert [(q.id, q.image, q.text, *q.answers) for q in questions] == [
            (0, "image3", "what is on the desk ?", "book, tape_dispenser"),
            (1, "image9", "what is near the wall ?", "2"),
        ]
    with pytest.raises(InputError, match="line 1"):
        read_questions(saved(tmp_path / "q", pairs.replace("book, tape_dispenser\n", "")))


def test_real_daquar(real_data):
    names = ("train.txt", "test.txt", "test.format_triple")
    train, test, triples = (read_questions(real_data / "daquar" / f"qa.894.raw.{n}") for n in names)
    assert [(len(s), len(s.images)) for s in (train, test)] == [(6795, 794), (5673, 653)]
    assert [(q.image, q.answers) for q in test] == [(q.image, q.answers) for q in triples]


def test_vqa_files_join_by_id_and_several_splits_add_up(tmp_path):
    (train_q, train_a), (val_q, val_a) = (
        vqa_files(tmp_path, "train", [1, 2]),
        vqa_files(tmp_path, "val", [3]),
    )
    questions = read_questions([train_q, val_q], [val_a, train_a])
    assert [(q.id, q.image, q.answers.count("Red")) for q in questions] == [
        (10, "1", 7),
        (20, "2", 7),
        (30, "3", 7),
    ]
    assert questions[0].types == {"answer_type": "other", "question_type": "why"}
    assert read_questions(val_q)[0].answers == ()
    with pytest.raises(InputError, match="2 of 2 questions are not in the annotations"):
        read_questions(train_q, val_a)
    with pytest.raises(InputError, match="Give it as `annotations`"):
        read_questions(train_a)


def test_visual_genome_never_brings_in_an_evaluation_image(tmp_path):
    questions, notes = vqa_files(tmp_path, "train", [1, 2, 3, 4])
    coco = {101: 1, 102: 2, 103: 3, 104: 4, 105: 5, 106: None, 107: -1}
    image_data = saved(
        tmp_path / "images", [{"image_id": i, "coco_id": c} for i, c in coco.items()]
    )
    pairs = [
        {"qa_id": 1, "question": "Colour?", "answer": "Red."},
        {"id": 2, "question": "Who?", "answer": "Zed."},
    ]
    genome = saved(tmp_path / "qa", [{"id": i, "qas": pairs} for i in coco])
    everything = read_questions([questions, genome], [notes, image_data])
    data = prepare(everything, keras_vqa.preset("small"), features=features(tmp_path, "1234"))
    extra = [q for q in data.train if q.is_extra]
    assert {q.image for q in extra} == set("1234") - set(data.validation.images)
    assert [q.answers for q in extra] == [("Red.",)] * 3
    assert not any(q.is_extra for q in data.validation)


def test_visual7w_uses_its_own_splits_and_hides_the_right_choice(tmp_path):
    images = [
        {
            "image_id": n,
            "filename": f"v7w_{n}.jpg",
            "split": ("train", "val", "test")[n % 3],
            "qa_pairs": [
                {
                    "qa_id": n,
                    "question": f"Who is {n}?",
                    "answer": "A man.",
                    "type": "who",
                    "multiple_choices": ["A dog.", "A cat.", "Nobody."],
                }
            ],
        }
        for n in range(1200)
    ]
    questions = read_questions(saved(tmp_path / "q", {"images": images}))
    places = [q.choices.index("A man.") for q in questions]
    assert all(250 < places.count(place) < 350 for place in range(4))
    data = prepare(
        questions,
        keras_vqa.preset(),
        features=features(tmp_path, [n for n in range(1200) if n % 3 < 2]),
    )
    assert [{q.id % 3 for q in part} for part in (data.train, data.validation)] == [{0}, {1}]
    assert (questions.results_format, questions[0].types) == ("visual7w", {"question_type": "who"})


def test_vizwiz_is_scored_by_votes(tmp_path):
    record = {
        "image": "VizWiz_val_00000000.jpg",
        "question": "What?",
        "answers": [{"answer": "tea", "answer_confidence": "yes"}] * 10,
    }
    questions = read_questions(saved(tmp_path / "q", [record]))
    assert (questions.scorer, questions.results_format, questions[0].answers) == (
        "vizwiz",
        "vizwiz",
        ("tea",) * 10,
    )


@pytest.mark.parametrize(
    "answer",
    [{"multiple_choice_answer": "red"}, {"answer": "red"}, {"answers": [{"answer": "red"}]}],
)
def test_vqa_annotations_with_one_answer_can_be_got_right(tmp_path, answer):
    questions, _ = vqa_files(tmp_path, "train", [1])
    notes = saved(tmp_path / "a", {"annotations": [{"question_id": 10, "image_id": 1} | answer]})
    read = read_questions(questions, notes)
    assert (read[0].answers, accuracies(["Red"], read)) == (("red",), [1])


def test_vizwiz_joins_vqa_and_unanswered_files_join_anything(tmp_path):
    questions, notes = vqa_files(tmp_path, "train", [1])
    record = {"image": "VizWiz_train_0.jpg", "question": "What?", "answers": ["tea"] * 10}
    vizwiz = saved(tmp_path / "v", [record])
    bare, plain = (saved(tmp_path / n, f"image,question,{n}\na,Hm?,x") for n in ("note", "answer"))
    assert read_questions([bare, vizwiz, questions], notes).scorer == "vqa"
    with pytest.raises(InputError, match="different rules"):
        read_questions([plain, vizwiz])
