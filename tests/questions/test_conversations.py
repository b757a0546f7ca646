import pytest

from keras_vqa import InputError, read_questions


def chat(*said, **others):
    roles = ("user", "assistant") * len(said)
    return {
        "messages": [{"role": r, "content": c} for r, c in zip(roles, said, strict=False)]
    } | others


def read(*records):
    return [(q.image, q.text, *q.answers) for q in read_questions(list(records))]


@pytest.mark.parametrize(
    "record",
    [
        chat("<image>\nWho?", "Al", image="a.jpg"),
        chat("Who? <image>", "Al", images=["a.jpg"]),
        chat("Picture 1: <img>a.jpg</img>\nWho?", "Al"),
        chat([{"type": "image", "image": "a.jpg"}, {"type": "text", "text": "Who?"}], "Al"),
        chat([{"type": "image_url", "image_url": {"url": "file://a.jpg"}}, "Who?"], "Al"),
        chat(
            [{"type": "image", "text": None}, {"type": "text", "text": "Who?"}], "Al", image="a.jpg"
        ),
        chat("Who?", image="a.jpg", answer="Al"),
        chat("Who?", "Al", image="a.jpg", prompt="Be brief."),
        {"image": "a.jpg", "texts": [{"user": "Who?", "assistant": "Al", "source": "x"}]},
        {"image": "a.jpg", "conversations": {"from": ["human", "gpt"], "value": ["Who?", "Al"]}},
        {
            "image": "a.jpg",
            "prompt": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Who?"},
            ],
            "completion": [{"role": "assistant", "content": [{"type": "text", "text": "Al"}]}],
        },
    ],
)
def test_ways_to_write_one_exchange(record):
    assert read(record) == [("a.jpg", "Who?", "Al")]


def test_each_turn_is_a_question_with_its_own_id_and_the_records_split():
    record = chat("<image>Who?", "Al", "Where?", "[1, 2, 3, 4]", image="a", id=7, phase="test")
    assert [(q.id, q.split, *q.answers) for q in read_questions([record])] == [
        ("7-1", "test", "Al"),
        ("7-2", "test", "[1, 2, 3, 4]"),
    ]


def test_turns_that_each_show_a_photo_keep_their_own():
    record = chat("<image>Who?", "Al", "<image>And here?", "Bo", images=["a", "b"])
    assert read(record) == [("a", "Who?", "Al"), ("b", "And here?", "Bo")]


def test_conversations_about_no_photo_are_counted_and_left_out(capsys):
    assert read(chat("Sum?", "2"), chat("Who?", "Al", image="a")) == [("a", "Who?", "Al")]
    assert "1 question(s) are about no photo" in capsys.readouterr().err


def test_a_conversation_without_replies_can_be_predicted():
    assert read(chat("Who?", image="a")) == [("a", "Who?")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (chat("<image><image>Same?", "no", images=["a", "b"]), "one photo, and this has 2"),
        (chat("<image>Who?", "Al"), "does not name it"),
        (chat("Who?", "Al"), "has no image column"),
        (chat("Who?", "Al", "Why?", image="a"), "record 1: The answer is empty"),
        (chat([{"type": "video", "video": "a.mp4"}], "Al", image="a"), "holds video"),
        ({"image": "a", "messages": [{"role": "tool", "content": "x"}]}, "Turn 1 .* by 'tool'"),
        ({"image": "a", "messages": [{"role": "user", "content": "Who?"}] * 2}, "has no reply"),
    ],
)
def test_what_is_no_question_about_one_photo_is_refused(record, message):
    with pytest.raises(InputError, match=message):
        read(record)
