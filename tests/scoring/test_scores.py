import csv
import itertools
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_vqa
from keras_vqa import InputError
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring import Candidate, accuracies, normalize_answer, score_answers, scorers, wups
from keras_vqa.scoring.vqa import vqa_accuracy


@pytest.fixture
def wordnet(real_data):
    import nltk

    nltk.data.path.append(str(real_data / "nltk_data"))
    wups.load_wordnet.cache_clear()
    return wups.load_wordnet()


def test_the_official_normalisation():
    changed = {
        "Two.": "2",
        "1,000": "1000",
        "t-shirt": "t shirt",
        "1,000 t-shirts": "1000 tshirts",
        "b-c - d": "bc d",
        "red,white": "red white",
        "a.m.": "am",
        "dont": "don't",
        "A": "",
        "none": "0",
    }
    same = {text: text for text in ("3.5", ".5", "10:30", "50%", "eleven", "man's")}
    assert {text: normalize_answer(text) for text in changed | same} == changed | same


@given(st.text("abenotw 12.,-'?\n", max_size=20))
def test_normalising_ignores_case_and_surrounding_space(text):
    result = normalize_answer(text)
    assert result == normalize_answer(f" {text.upper()}\t") == " ".join(result.split())
    assert not set(result) & set(",-?")


def test_vqa_accuracy_leaves_each_vote_out():
    scores = [vqa_accuracy("x", ["x"] * m + ["y"] * (10 - m)) for m in range(6)]
    assert scores == pytest.approx([0, 0.3, 0.6, 0.9, 1, 1])
    assert [vqa_accuracy(p, ["t-shirt"] * 10) for p in ("t-shirt", "t shirt")] == [1, 0]
    assert vqa_accuracy("Two.", ["2"] * 9 + ["3"]) == 1


def test_vizwiz_normalises_the_prediction_alone():
    votes = [("t-shirt",) * 10, ("2",) * 10, ("two",) * 9 + ("3",), ("tea",) * 3 + ("x",) * 6]
    questions = [Question(0, "i", "Hm?", answers) for answers in votes]
    predictions = ["t-shirt", "Two.", "two", "tea"]
    assert accuracies(predictions, QuestionSet(questions, "vizwiz")) == [0, 1, 0, 0.9]
    assert accuracies(predictions[:3], QuestionSet(questions[:3], "vqa")) == [1, 0, 1]


def test_exact_match_ignores_only_case_and_spacing():
    questions = QuestionSet(
        [Question(n, "i", "Hm?", ("Two cats",), types={"type": "ab"[n % 2]}) for n in range(4)]
    )
    scores = score_answers([" two CATS ", "2 cats", "two \xa0cats", "two cats."], questions)
    assert (scores["accuracy"], scores["by_type"]) == (50, {"a": 100, "b": 0})


def test_vqa_scores_equal_the_official_scripts(real_data):
    folder = real_data / "vqa2"
    questions = keras_vqa.read_questions(
        folder / "questions_valid.json.gz", folder / "annotations_valid.json.gz"
    )
    expected = json.loads((folder / "results_valid.expected.json").read_text())
    scores = keras_vqa.score(folder / "results_valid.json", questions)
    assert (scores["accuracy"], scores["by_answer_type"]) == (
        expected["overall"],
        expected["perAnswerType"],
    )
    answers = {
        r["question_id"]: r["answer"]
        for r in json.loads((folder / "results_valid.json").read_text())
    }
    each = accuracies([answers[q.id] for q in questions], questions)
    assert {str(q.id): round(100 * x, 2) for q, x in zip(questions, each, strict=True)} == expected[
        "perQuestion"
    ]


def test_daquar_scores_equal_the_official_scripts(real_data, wordnet):
    folder = real_data / "daquar"
    scores = keras_vqa.score(folder / "results_test.json", folder / "qa.894.raw.test.txt")
    assert scores.items() >= json.loads((folder / "results_test.expected.json").read_text()).items()
    assert scores["single_item"]["questions"] == 5081


def test_wu_palmer_equals_nltks(real_data, wordnet):
    answers = keras_vqa.read_questions(real_data / "daquar" / "qa.894.raw.train.txt")
    words = random.Random(0).sample(
        sorted({w for q in answers for w in wups.items(q.answers[0])}), 30
    )
    for a, b in itertools.permutations(words, 2):
        pairs = itertools.product(wordnet.synsets(a, "n"), wordnet.synsets(b, "n"))
        assert wups.wu_palmer(a, b) == max((x.wup_similarity(y) for x, y in pairs), default=0)


def test_wups_combines_items_as_the_paper_says(monkeypatch):
    table = {("a", "a"): 1, ("a", "b"): 0.5, ("c", "a"): 0.2, ("c", "b"): 0.95}
    monkeypatch.setattr(wups, "wu_palmer", lambda *pair: table[pair])
    assert wups.wups("a, c", "a,b", 0.9) == pytest.approx(0.95)
    assert [wups.wups("a", "a, b", t) for t in (0.9, 0)] == pytest.approx([0.05, 0.5])


def test_without_wordnet_daquar_gives_accuracy_and_the_cure(monkeypatch, capsys):
    import nltk
    from nltk.corpus.util import LazyCorpusLoader

    monkeypatch.setattr(
        nltk.corpus, "wordnet", LazyCorpusLoader("no-such-corpus", nltk.corpus.CorpusReader)
    )
    fetched = []
    monkeypatch.setattr(nltk, "download", lambda name, quiet: fetched.append(name))
    monkeypatch.setattr(scorers, "load_wordnet", wups.load_wordnet.__wrapped__)
    questions = QuestionSet([Question(n, "i", "Hm?", ("a, b",)) for n in range(2)], "daquar")
    scores = score_answers(["b,a", "a"], questions)
    assert (scores["accuracy"], list(scores)) == (50, ["accuracy", "interval", "questions"])
    assert fetched[0] == "wordnet"
    assert f'-o "{Path(nltk.data.path[0], "corpora", "wordnet.zip")}"' in capsys.readouterr().err


QUESTIONS = [Question(n + 5, f"i{n}.jpg", "Hm?", ("yes",)) for n in range(3)]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("vqa", {"question_id": 5, "answer": "yes"}),
        ("vizwiz", {"image": "i0.jpg", "answer": "yes"}),
        ("visual7w", {"qa_id": 5, "question": "Hm?", "candidates": [{"answer": "yes"}]}),
    ],
)
def test_each_submission_format_is_written_and_scored(tmp_path, name, first):
    questions, path = QuestionSet(QUESTIONS, results_format=name), tmp_path / "r.json"
    keras_vqa.write_results(path, questions, [[Candidate(a, 1)] for a in ("yes", "no", "Yes")])
    assert json.loads(path.read_text())[0] == first
    assert keras_vqa.score(path, questions)["accuracy"] == 66.67


def test_missing_repeated_and_unknown_ids_are_counted(tmp_path):
    (tmp_path / "r.json").write_text(
        json.dumps([{"question_id": n, "answer": "x"} for n in (5, 5, 99)])
    )
    with pytest.raises(InputError, match=r"2 missing \(6, 7\); 1 repeated \(5\); 1 unknown \(99\)"):
        keras_vqa.score(tmp_path / "r.json", QuestionSet(QUESTIONS))


def test_official_questions_take_only_what_the_server_takes(tmp_path):
    records = [{"question_id": n, "image_id": n, "question": "Hm?"} for n in (1, 2)]
    notes = [record | {"answers": [{"answer": "2"}] * 10} for record in records]
    (tmp_path / "q").write_text(json.dumps({"questions": records}))
    (tmp_path / "a").write_text(json.dumps({"annotations": notes}))
    official, path = keras_vqa.read_questions(tmp_path / "q", tmp_path / "a"), tmp_path / "r.json"
    entries = [{"question_id": n, "answer": "2"} for n in (1, 2)]
    path.write_text(json.dumps(entries))
    assert keras_vqa.score(path, official)["accuracy"] == 100
    for text, message in [
        ("\n".join(map(json.dumps, entries)), "JSON Lines"),
        (json.dumps([entries[0], entries[1] | {"question_id": "2"}]), "entry 2.*without quotes"),
        (json.dumps([entries[0] | {"answer": 2}, entries[1]]), "entry 1.*as a string"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            keras_vqa.score(path, official)
        assert keras_vqa.score(path, QuestionSet(official.questions, "vqa"))["accuracy"] == 100


def test_csv_keeps_the_users_columns_and_runs_no_formula(tmp_path):
    (tmp_path / "q.csv").write_text("Photo,Question,prediction_1\na.jpg,=1+1?,-3\n")
    questions = keras_vqa.read_questions(tmp_path / "q.csv")
    ranking = [Candidate("@sum", 0.75), Candidate("é", 0.25)]
    keras_vqa.write_results(tmp_path / "r.csv", questions, [ranking])
    assert list(csv.reader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())) == [
        [
            "Photo",
            "Question",
            "prediction_1",
            "new_prediction_1",
            "confidence_1",
            "prediction_2",
            "confidence_2",
        ],
        ["a.jpg", "'=1+1?", "-3", "'@sum", "0.7500", "é", "0.2500"],
    ]
    with pytest.raises(InputError, match="one of the inputs"):
        keras_vqa.write_results(tmp_path / "q.csv", questions, [ranking])


@pytest.mark.parametrize("name", ["r.csv", "r.json"])
def test_results_replace_only_results_and_never_the_questions(tmp_path, name):
    table, path = "image,question,answer\na.jpg,Hm?,yes\n", tmp_path / name
    sources = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file in (*sources, path):
        file.write_text(table)
    questions = keras_vqa.read_questions(sources)
    questions = questions.holding(questions.questions[:1])
    with pytest.raises(InputError, match="overwrite=True"):
        keras_vqa.write_results(path, questions, [[Candidate("first", 1)]])
    with pytest.raises(InputError, match="one of the inputs"):
        keras_vqa.write_results(sources[1], questions, [[Candidate("first", 1)]], overwrite=True)
    assert path.read_text() == sources[1].read_text() == table
    keras_vqa.write_results(path, questions, [[Candidate("first", 1)]], overwrite=True)
    keras_vqa.write_results(path, questions, [[Candidate("second", 1)]])
    assert "second" in path.read_text()
