import shutil

import pytest
from PIL import Image

import keras_vqa
from keras_vqa import InputError
from keras_vqa.answering import Run
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.runs.folder import RunFolder
from keras_vqa.training import prepare
from keras_vqa.training.job import Job
from tests.support import tiny

COLOUR = "What colour is the square?"


def untrained(folder, questions, store, preset="small", **changes):
    settings = keras_vqa.preset(preset).override(tiny(preset) | changes)
    job = Job(prepare(questions, settings, features=store), settings)
    RunFolder(folder).write_description(job.description)
    return Run(folder, job.candidate)


def test_a_moved_run_answers_as_it_predicts(photo_run, shapes, tmp_path):
    run = keras_vqa.load(shutil.copytree(photo_run.folder.path, tmp_path / "moved"))
    rankings = photo_run.predict(shapes / "questions.csv", images=shapes / "photos")
    photo = shapes / "photos" / "photo2.png"
    for given in (photo, Image.open(photo), photo.open("rb")):
        answer = run.ask(given, COLOUR)
        assert answer.answer == rankings[6][0].answer == "blue"
        assert answer.score == pytest.approx(rankings[6][0].score, abs=1e-3)
    assert answer.region_attention.sum() == pytest.approx(1)
    assert answer._repr_png_().startswith(b"\x89PNG")
    assert all(
        run.ask(photo, text).answer for text in ("zebra?", "???", "これは何", "very " * 1500)
    )
    with pytest.raises(InputError, match="question is empty"):
        run.ask(photo, " ")


def test_a_run_answers_alike_without_compiling(photo_run, shapes):
    photo, plain = shapes / "photos" / "photo2.png", keras_vqa.load(photo_run.folder.path, False)
    expected = dict(photo_run.ask(photo, COLOUR, top=99).answers)
    assert dict(plain.ask(photo, COLOUR, top=99).answers) == pytest.approx(expected, abs=1e-3)


def test_an_open_ended_model_picks_among_choices(photo_run, shapes):
    photo = shapes / "photos" / "photo2.png"
    answer = photo_run.ask(photo, COLOUR, ["Red", "BLUE"])
    assert [candidate.answer for candidate in answer.answers] == ["BLUE", "Red"]
    assert sum(candidate.score for candidate in answer.answers) == pytest.approx(1)
    assert answer.to_json()["sure"] is True

    answer = photo_run.ask(photo, COLOUR, ["dark blue", "red"])
    assert answer.score < 0.2
    assert not answer.sure
    assert '"dark blue"' in answer.warnings[0]


def test_an_answer_says_what_the_model_could_not_read(photo_run, shapes):
    limit = photo_run.settings.words.limit
    for question, warning in (
        ("What color is the square?", 'never saw these words in training: "color".'),
        (COLOUR + " is" * limit, f"only the first {limit} of the question's {limit + 5} words"),
        ("???", "no words"),
    ):
        answer = photo_run.ask(shapes / "photos" / "photo2.png", question)
        assert not answer.sure
        assert warning in answer.warnings[0]


def test_unknown_answers_count_as_wrong_and_the_dropout_gap_is_measured(photo_run, shapes):
    questions = QuestionSet(
        [
            Question(n, "photo2", COLOUR, (a,))
            for n, a in enumerate([" Blue", "teal", "navy", "sky"])
        ]
    )
    scores = photo_run.evaluate(questions, images=shapes / "photos", dropout_gap=True)
    assert (scores["accuracy"], scores["questions"]) == (25, 4)
    assert scores["dropout_gap"] == 25 - scores["accuracy_with_dropout"]


def test_features_from_another_encoder_are_refused(photo_run, shapes):
    with pytest.raises(
        InputError, match=r"needs local-\w+ .* at resolution 64.* holds imported test"
    ):
        photo_run.evaluate(shapes / "questions.csv", features=shapes / "features.h5")


def test_choices_never_leak_by_position(shapes, tmp_path):
    store, names = shapes / "features.h5", ["red", "green", "top left", "blue"]
    run = untrained(tmp_path, shapes / "choices.csv", store, "visual7w-conv-att")
    answers = [run.ask("photo1", COLOUR, order, store) for order in (names, names[::-1])]
    assert answers[0].answers == answers[1].answers
    assert [word for word, _ in answers[0].word_attention] == [
        "what",
        "colour",
        "is",
        "the",
        "square",
    ]
    assert sum(weight for _, weight in answers[0].word_attention) == pytest.approx(1)
    with pytest.raises(InputError, match="picks among choices"):
        run.ask("photo1", COLOUR, features=store)

    run.model.set_weights([0 * weight for weight in run.model.get_weights()])
    tied = [Question(n, "photo1", f"Which is {n}?", ("red",), tuple(names)) for n in range(1000)]
    tied += [Question(n, "photo1", "Many?", ("0",), tuple(map(str, range(n)))) for n in (2, 20)]
    assert 21 < run.evaluate(QuestionSet(tied), features=store)["accuracy"] < 29
    assert [len(r) for r in run.predict(QuestionSet(tied[-2:]), features=store, top=20)] == [2, 20]


def test_an_ensemble_aligns_its_vocabularies(shapes, tmp_path):
    store, runs = shapes / "features.h5", []
    for name, answers in (("a", ["x", "x", "y"]), ("b", ["z", "z", "X"])):
        questions = QuestionSet([Question(0, "photo1", "Hm?", (answer,)) for answer in answers])
        runs.append(
            untrained(tmp_path / name, questions, store, **{"encoder.depth": 0, "encoder.paths": 1})
        )
    first, second = (dict(run.predict(questions, features=store)[0]) for run in runs)
    together = dict(keras_vqa.predict_together(runs, questions, features=store)[0])
    expected = {"x": (first["x"] + second["X"]) / 2, "y": first["y"] / 2, "z": second["z"] / 2}
    assert together == pytest.approx(expected)
