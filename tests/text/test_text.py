import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_vqa
from keras_vqa import InputError, Vocabulary
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.text import part_of_speech_tags, read_glove, tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("What's on the T-shirt, 2_b?", "what s on the t shirt 2 b"),
        ("What’s on the T-shirt, 2_b?", "what s on the t shirt 2 b"),
        ("OÙ est le cafe\u0301?", "où est le café"),
        ("Какого цвета?", "какого цвета"),
        ("यह क्या है?", "यह क्या है"),
        ("これは何色のbus？", "こ れ は 何 色 の bus"),
    ],
)
def test_questions_in_any_script_keep_their_words(text, words):
    assert tokenize(text) == words.split()


@pytest.mark.parametrize(
    "questions",
    [
        ["Is it >5?", "Is it <5?", "Is it 5?", "Is it -5?", "Is it +5?", "Is it .5?", "Is it 5%?"],
        ["Is it C+?", "Is it C-?", "Is it C?", "Is it C++?", "Is it C#?"],
        ["5-3", "5+3", "5/3", "5*3", "5.3", "5:3", "5 3", "5=3", "5!=3", "5'3"],
        ["$5", "€5", "5°", "温度は-5度", "温度は5度", "👍", "👎"],
    ],
)
def test_symbols_tell_questions_apart(questions):
    assert len({tuple(tokenize(text, symbols=True)) for text in questions}) == len(questions)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Is the T-shirt a 3-year-old's?", "is the t shirt a 3 year old s"),
        (
            "¿Is it “COVID-19”, a-b-c-d (or_not)... in 2020.",
            "is it covid 19 a b c d or not in 2020",
        ),
        ("Is it −5.5, or –2？", "is it - 5 . 5 or - 2"),
        ("❤️ or ❤ — which!", "❤ or ❤ which"),
    ],
)
def test_punctuation_and_hyphens_in_words_make_no_difference(text, words):
    assert tokenize(text, symbols=True) == words.split()


@given(st.text("aZ5 ?!.,'\"-"), st.booleans())
def test_plain_text_takes_a_short_cut_to_the_same_words(text, symbols):
    assert tokenize(f"{text} é", symbols) == [*tokenize(text, symbols), "é"]


def test_answer_classes_take_their_most_common_spelling():
    votes = [
        ("T-shirt",) * 2 + ("t-shirt",) * 5 + ("two",) * 3,
        ("2",) * 6 + ("rare",) * 4,
        ("2",) * 10,
    ]
    questions = QuestionSet([Question(0, "i", "What is it?", answers) for answers in votes], "vqa")
    vocabulary = Vocabulary.fit(questions, keras_vqa.preset().override({"num_answers": 2}))
    assert vocabulary.answers == ["2", "t-shirt"]
    assert [vocabulary.answer_id(a) for a in ("Two", "t shirt", "rare")] == [0, 1, None]
    assert vocabulary.encode(["what", "zebra"]) == [2, 1]


def test_tags_line_up_with_tokens():
    assert part_of_speech_tags("What is the tall,old man holding?") == [
        "WP",
        "VBZ",
        "DT",
        "JJ",
        "JJ",
        "NN",
        "VBG",
    ]
    assert len(part_of_speech_tags("???")) == 1


def test_glove_with_odd_tokens(tmp_path):
    lines = [
        b"5 2",
        b"the 1 2",
        b"at name@domain.com 9 9",
        b".\xc2\xa0.\xc2\xa0. 9 9",
        b"\xff\xfe 9 9",
        b"  9 9",
        b"at 3 4\r",
        b"the 9 9",
        "café 5 6".encode(),
        b"bad 1",
    ]
    (tmp_path / "glove.txt").write_bytes(b"\n".join(lines))
    vectors = read_glove(tmp_path / "glove.txt", ["the", "at", "café", "absent"])
    assert {word: v.tolist() for word, v in vectors.items()} == {
        "the": [1, 2],
        "at": [3, 4],
        "café": [5, 6],
    }
    with pytest.raises(InputError, match="line 10"):
        read_glove(tmp_path / "glove.txt", ["bad"])


def test_glove_is_unzipped_by_content(tmp_path):
    content = gzip.compress(b"the 1 2\nat 3 4\n")
    (tmp_path / "glove.txt").write_bytes(content)
    assert read_glove(tmp_path / "glove.txt", ["at"])["at"].tolist() == [3, 4]
    (tmp_path / "glove.txt").write_bytes(content[:-9])
    with pytest.raises(InputError, match="cut short"):
        read_glove(tmp_path / "glove.txt", ["at"])
