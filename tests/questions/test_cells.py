"""Lists, objects, numbers and choices in cells."""

import json

import pytest

from keras_vqa import InputError, read_questions
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring import SCORERS, accuracies


def read(*rows, **columns):
    records = [{"image": "a.jpg", "question": "Hm?"} | row for row in rows]
    return read_questions(records, columns=columns)


def answers(questions):
    return [list(question.answers) for question in questions]


@pytest.mark.parametrize("column", ["answer", "answers"])
def test_a_list_is_several_answers_however_it_is_spelt(column):
    cells = [
        ["blue", "it's navy"],
        '["blue", "it\'s navy"]',
        "['blue', \"it's navy\"]",
        "['blue'\n \"it's navy\"]",
        "('blue', 'it\\'s navy')",
        "[np.str_('blue'), np.str_(\"it's navy\"), nan]",
        [{"answer": "blue", "answer_id": 1}, {"answer": "it's navy", "answer_id": 2}],
        "[{'answer': 'blue', 'answer_id': 1}\n {'answer': \"it's navy\", 'answer_id': 2}]",
        {"text": ["blue", "it's navy"], "answer_start": [0, 9]},
        "{'text': array(['blue', \"it's navy\"], dtype=object)}",
    ]
    assert answers(read(*({column: c} for c in cells))) == [["blue", "it's navy"]] * len(cells)
    assert answers(read({column: "[2 3]"}, {column: "[2. 3.5]"})) == [["2", "3"], ["2", "3.5"]]


def test_text_with_brackets_stays_text():
    cells = [
        "[unclear]",
        "(1, 2)",
        "[0, 1)",
        "{x}",
        "a|b",
        "(left)",
        "[A] or [B]",
        "[x+1]",
        "[1] (2)",
    ]
    assert answers(read(*({"answer": cell} for cell in cells))) == [[cell] for cell in cells]
    assert read({"question": "[MASK] is it, [or not]"})[0].text == "[MASK] is it, [or not]"


def test_weighted_answers_are_trained_and_scored_by_their_weights():
    rows = [
        {"label": {"ids": ["pink", "red", "tan"], "weights": [0.3, 1, 0]}},
        {"label": "{'ids': array(['pink', 'red'], dtype=object), 'weights': array([0.3, 1. ])}"},
        {"label": {"pink": 0.3, "red": 1.0, "tan": None}},
        {"label": [["pink", 0.3], ["red", 1]]},
        {"label": [{"answer": "pink", "score": 0.3}, {"answer": "red", "score": 1}]},
        {"label": ["pink", "red"], "scores": [0.3, 1]},
    ]
    questions = read(*rows)
    assert {(q.answers, q.weights) for q in questions} == {(("pink", "red"), (0.3, 1))}
    assert accuracies(["Pink", "red", "tan"] * 2, questions) == [0.3, 1, 0] * 2
    scorer = SCORERS[questions.scorer]
    targets = {key: scorer.worth(n, 2) for key, n in scorer.votes(questions[0]).items()}
    assert targets == {"pink": 0.3, "red": 1}
    assert answers(read({"label": {"text": 1, "x": 0.3}})) == [["text", "x"]]
    assert answers(read({"answer": {"red": 7, "tan": 3}})) == [["red"] * 7 + ["tan"] * 3]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("answer", {"x": 0.2, "y": 0.5}),
        ("answer", {"short": "red", "long": "It is red."}),
        ("answer", {"red": 30, "tan": 2}),
        ("answer", [["red", "tan"], ["blue"]]),
        ("answer", [[0, 1], [1, 0]]),
        ("answer", "[12, 30, 80, 95]"),
        ("answer", "['a' 'b' ... 'y' 'z']"),
        ("answer", "['red', 'ta"),
        ("answers", "[red, tan]"),
        ("label", {"ids": [14, 302], "weights": [0.3, 1]}),
        ("question", {"en": "Hm?", "de": "Wie?"}),
        ("question", "{'en': 'Hm?'}"),
        ("image", {"height": 3}),
        ("choices", {"right": "red", "wrong": "tan"}),
    ],
)
def test_what_is_not_plain_is_refused_by_column(column, cell):
    with pytest.raises(InputError, match=f"record 1: The '{column}' cell"):
        read({column: cell})


def test_the_cures_for_nested_cells_work():
    row = {"question": {"en": "Hm?", "de": "Wie?"}, "answer": "[12, 30, 80, 95]"}
    with pytest.raises(InputError, match=r"`columns=\{'question': 'question\.en'\}`"):
        read(row)
    (question,) = read(row, question="question.de", answer_text="answer")
    assert (question.text, question.answers) == ("Wie?", ("[12, 30, 80, 95]",))
    assert len(read(row, question="question.de", answers="answer")[0].answers) == 4
    with pytest.raises(InputError, match="no field 'fr'"):
        read(row, question="question.fr")


def test_whole_numbers_are_one_answer_and_codes_stay():
    cells = [2, 2.0, "2.0", "2.00", "-3.0", "007", "2.50", "1.000", "02.0"]
    expected = ["2", "2", "2", "2", "-3", "007", "2.50", "1.000", "02.0"]
    assert answers(read(*({"answer": cell} for cell in cells))) == [[each] for each in expected]
    # An earlier run may have learned the other spelling.
    assert accuracies(["2.0"], QuestionSet([Question(0, "a", "Hm?", ("2",))])) == [1]


def test_numbered_answers_add_to_the_first():
    assert answers(read({"answer": "cat", "answer_2": "kitten"})) == [["cat", "kitten"]]
    row = {"answer_1": "cat", "answer_2": "dog", "correct_answer": "dog"}
    assert [(set(q.choices), q.answers) for q in read(row)] == [({"cat", "dog"}, ("dog",))]


def test_numbered_questions_keep_their_own_answers():
    rows = [
        {"image": "a", "q1": "Who?", "q2": "Why?", "answer1": "Al", "answer2": "fun"},
        {"image": "b", "q1": "How?", "q2": "", "answer1": "so", "answer2": ""},
    ]
    read = [(q.image, q.text, *q.answers) for q in read_questions(rows)]
    assert read == [("a", "Who?", "Al"), ("a", "Why?", "fun"), ("b", "How?", "so")]
    assert answers(read_questions(rows, columns={"question": "q1"})) == [["Al"], ["so"]]
    assert answers(read_questions(rows, columns={"question": "q2"})) == [["fun"]]
    rows = [{name.replace("q", "Frage "): cell for name, cell in row.items()} for row in rows]
    assert answers(read_questions(rows, columns={"question": "Frage 1"})) == [["Al"], ["so"]]


def test_lists_of_questions_need_as_many_answers():
    row = {"question": ["Who?", "Why?"], "answers": [["Al", "Bo"], "fun"], "question_id": [7, 8]}
    assert [(q.id, q.text, *q.answers) for q in read(row)] == [
        (7, "Who?", "Al", "Bo"),
        (8, "Why?", "fun"),
    ]
    with pytest.raises(InputError, match="2 questions, so the 'answers' cell must list as many"):
        read(row | {"answers": ["Al", "Bo", "fun"]})


def choosing(cases, name="answer", **columns):
    rows = ({"choices": list(choices), name: answer} for choices, answer in cases)
    return "".join(question.answers[0] for question in read(*rows, **columns))


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([("xy", 0), ("yz", "1.0")], "xz"),
        ([("xy", 1), ("yz", 2)], "xz"),
        ([("xy", "(B)"), ("ba", "A")], "yb"),  # The first row shows that these are letters.
        ([("xy", "y"), ("ba", "a")], "ya"),
        ([("120", 0), ("xy", 1)], "1y"),
        ([("120", 0), ("57", 7)], "07"),
        ([("012", 0), ("012", 2)], "02"),
    ],
)
def test_a_column_names_choices_in_one_way(cases, expected):
    assert choosing(cases) == expected


def test_a_column_that_could_be_read_two_ways_is_refused_with_cures_that_work():
    cases = [("120", 0), ("201", 2)]
    with pytest.raises(InputError, match=r"'answer_text': 'answer'.*'answer_index': 'answer'"):
        choosing(cases)
    assert [choosing(cases, answer_text="answer"), choosing(cases, answer_index="answer")] == [
        "02",
        "11",
    ]
    assert choosing(cases, "correct_choice_idx") == "11"
    with pytest.raises(InputError, match=r"from 0 or .* from 1"):
        choosing([("xyz", 1), ("xyz", 2)])
    with pytest.raises(InputError, match="several ways"):  # Text, with one row mistyped.
        choosing([("120", 0)] * 19 + [("125", 0)])
    with pytest.raises(InputError, match="not one of the choices"):
        choosing([("xy", "x"), ("xy", "B"), ("ba", "a")])


def test_choices_by_letter_in_an_object():
    cells = [{"B": "tan", "A": "red"}, json.dumps({"text": ["red", "tan"], "label": ["A", "B"]})]
    assert answers(read(*({"options": cell, "answer": "B"} for cell in cells))) == [["tan"]] * 2
