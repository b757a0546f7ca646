import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import filelock
import keras
import numpy as np
import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.runs.folder import RunFolder
from keras_vqa.training import prepare
from keras_vqa.training.job import Job
from keras_vqa.training.unread import unread_settings
from tests.support import QUICK, close, python, simple_model, tiny


def train(shapes, out, questions=None, callbacks=(), **changes):
    table = questions or shapes / "questions.csv"
    return keras_vqa.train(
        table,
        features=shapes / "features.h5",
        out=out,
        settings=QUICK | changes,
        callbacks=callbacks,
    )


def train_own(shapes, out, questions=None, model=simple_model, settings=None, **options):
    """With a user's model, which is also the quickest to train."""
    return keras_vqa.train(
        questions or shapes / "questions.csv",
        **{"features": shapes / "features.h5"} | options,
        out=out,
        model=model,
        settings={"epochs": 2, "min_batches": 4, "optimizer.learning_rate": 0.03}
        | (settings or {}),
    )


def same_checkpoint(first, second):
    a, b = (np.load(folder / "checkpoint.npz") for folder in (first, second))
    return all(np.array_equal(a[name], b[name]) for name in a if name != "history")


class Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs):
        if (self.epoch, batch) == (2, 1):
            raise KeyboardInterrupt


def test_an_interrupted_and_extended_run_equals_an_unbroken_one(shapes, tmp_path):
    changes = {
        "validation_share": 0.25,
        "optimizer.decay": 0.8,
        "dropout.rate": 0.3,
        "questions_per_image": 2,
        "siamese.output": 1,
        "siamese.log_distance": True,
    }
    whole = train(shapes, tmp_path / "whole", epochs=5, **changes)
    with pytest.raises(KeyboardInterrupt):
        train(shapes, tmp_path / "broken", callbacks=[Crash()], epochs=3, **changes)
    assert len(RunFolder(tmp_path / "broken").read_history()) == 2
    resumed = train(shapes, tmp_path / "broken", epochs=5, **changes)
    assert same_checkpoint(tmp_path / "whole", tmp_path / "broken")
    histories = [
        [row | {"seconds": 0} for row in run.folder.read_history()] for run in (whole, resumed)
    ]
    assert histories[0] == histories[1]
    assert all(row["val_output_distance"] > 0 and row["siamese_output"] > 0 for row in histories[0])
    assert all(map(np.array_equal, whole.model.get_weights(), resumed.model.get_weights()))


class Spoil(keras.callbacks.Callback):
    """Ruins the weights after the sixth epoch, and makes them NaN after the seventh."""

    def on_epoch_end(self, epoch, logs):
        for weight in self.model.trainable_weights if epoch >= 5 else ():
            weight.assign(np.full(weight.shape, np.nan if epoch == 6 else 0.0))


def test_the_best_epoch_is_kept_and_a_non_finite_loss_stops_training(shapes, tmp_path):
    changes = {"validation_share": 0.25, "optimizer.average_epochs": 0}
    with pytest.raises(InputError, match="no longer finite in epoch 8"):
        train(shapes, tmp_path, callbacks=[Spoil()], epochs=9, **changes)
    run = keras_vqa.load(tmp_path)
    scores = [row["val_accuracy"] for row in run.folder.read_history()]
    assert len(scores) == 7
    assert scores[-1] < max(scores) - 20
    held = prepare(
        shapes / "questions.csv", run.settings, features=shapes / "features.h5"
    ).validation
    assert run.evaluate(held, features=shapes / "features.h5")["accuracy"] == pytest.approx(
        max(scores), abs=0.01
    )


def test_one_answer_class_a_huge_batch_and_a_folder_in_use(shapes, tmp_path, capsys):
    questions = QuestionSet([Question(n, f"photo{n}", "Is it?", ("yes",)) for n in range(20)])
    options = {"questions": questions, "batch_size": 512, "validation_share": 0.1}
    run = train(shapes, tmp_path / "run", **options)
    assert run.folder.read_scores()["accuracy"] == 100
    assert "18 questions on 18 images; accuracy ceiling 100.0%" in capsys.readouterr().err
    before = {path.name: path.read_bytes() for path in (tmp_path / "run").glob("[!.]*")}
    assert set(before) == {
        "model.keras",
        "words.json",
        "answers.json",
        "run.json",
        "history.csv",
        "scores.json",
        "checkpoint.npz",
        "trained_on.npz",
        "private.json",
        "README.md",
    }
    with pytest.raises(InputError, match=r"other settings \(seed=0\)"):
        train(shapes, tmp_path / "run", seed=1, **options)
    with pytest.raises(InputError, match="other data"):
        train(
            shapes,
            tmp_path / "run",
            **options | {"questions": questions.holding(questions.questions[1:])},
        )
    with (
        filelock.FileLock(tmp_path / "run" / ".lock"),
        pytest.raises(InputError, match="Another process"),
    ):
        train(shapes, tmp_path / "run", **options)
    with pytest.raises(InputError, match="holds other files"):
        train(shapes, tmp_path, **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr(
            "os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device"))
        )
        train(shapes, tmp_path / "run", epochs=3, **options)
    assert {path.name: path.read_bytes() for path in (tmp_path / "run").glob("[!.]*")} == before


@pytest.mark.parametrize("family", ["gated-tanh", "relu"])
def test_init_from_keeps_every_word_answer_and_logit(shapes, tmp_path, family, capsys):
    store, frozen = shapes / "features.h5", {"optimizer.learning_rate": 0, "epochs": 1}
    old = train(shapes, tmp_path / "old", seed=1, **{"model.family": family})
    rows = [("photo0", "zebra zebra square", "STRIPES"), ("photo1", "where is it", "Top Left")]
    questions = QuestionSet([Question(0, image, text, (answer,)) for image, text, answer in rows])
    options = {"features": store, "init_from": tmp_path / "old"}
    new = keras_vqa.train(
        questions, out=tmp_path / "new", settings=frozen | {"dropout.mode": "none"}, **options
    )
    assert "forget much" in (said := capsys.readouterr().err)
    assert "only 1 of its 10 answers and 1 of its 96 training questions" in said
    assert new.vocabulary.answers == [*old.vocabulary.answers, "STRIPES"]
    assert new.vocabulary.words == [*old.vocabulary.words, "zebra"]
    inputs, _, weights = old.batches(
        keras_vqa.read_questions(shapes / "questions.csv"), None, store
    ).batch(0)
    close(
        np.asarray(new.model(inputs))[weights > 0, :-1], np.asarray(old.model(inputs))[weights > 0]
    )
    with pytest.raises(InputError, match="Cannot start from"):
        keras_vqa.train(
            questions, out=tmp_path / "wider", settings={"model.fusion_units": 25}, **options
        )


def test_old_and_new_files_together_are_validated_only_on_photos_never_trained_on(
    shapes, tmp_path, capsys
):
    everything = keras_vqa.read_questions(shapes / "questions.csv")
    share = {"validation_share": 0.25}
    train_own(
        shapes, tmp_path / "old", everything.holding(everything.questions[:60]), settings=share
    )
    run = train_own(
        shapes, tmp_path / "new", everything, settings=share, init_from=tmp_path / "old"
    )
    scores = run.folder.read_scores()
    assert (scores["questions"], scores["trained_on"]) == (
        3 * (5 + 3),
        {"questions": 0, "photos": 0},
    )
    assert "Warning" not in capsys.readouterr().err
    again = train_own(shapes, tmp_path / "new", everything, settings=share | {"epochs": 3})
    assert len(again.folder.read_history()) == 3


def test_copies_of_a_photo_are_held_out_together(tmp_path):
    from keras_vqa.features import EncoderId, ImageFeatures, write_store

    photos = np.random.default_rng(0).random((30, 1, 12))
    names = [(f"{n}{copy}.jpg", n) for n in range(30) for copy in ("", " - Copy")]
    images = [(name, ImageFeatures.of_grid(photos[n], photos[n, 0])) for name, n in names]
    store = write_store(tmp_path / "f.h5", images, EncoderId("test"))
    questions = QuestionSet([Question(0, name, "Who?", (f"person {n}",)) for name, n in names])
    data = prepare(questions, keras_vqa.preset("small"), features=store)
    assert len(data.validation) == 6
    assert {q.answers for q in data.validation}.isdisjoint(q.answers for q in data.train)


def test_overlap_with_training_is_counted_in_validation_and_evaluation(shapes, tmp_path, capsys):
    everything = keras_vqa.read_questions(shapes / "questions.csv")
    first, later = everything.questions[:59], everything.questions[54:]
    run = train_own(
        shapes, tmp_path, everything.holding(first), validation=everything.holding(later)
    )
    assert "trained on 5 of the 42 questions" in capsys.readouterr().err
    assert run.folder.read_scores()["trained_on"] == {"questions": 5, "photos": 2}
    scores = keras_vqa.load(tmp_path).evaluate(everything, features=shapes / "features.h5")
    assert scores["trained_on"] == {"questions": 59, "photos": 20}
    assert "and on 20 of their photos" in capsys.readouterr().err


def test_a_users_model_resumes_under_stock_callbacks_and_can_be_silent(shapes, tmp_path, capsys):
    def run(name, epochs, *more):
        lower = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=99)
        settings = {
            "epochs": epochs,
            "optimizer.decay": 0.1,
            "optimizer.decay_epochs": 3,
            "siamese.output": 1,
        }
        return train_own(
            shapes, tmp_path / name, settings=settings, callbacks=[lower, *more], verbose=0
        )

    stop = keras.callbacks.EarlyStopping("val_accuracy", min_delta=1, patience=3)
    history = run("a", 9, stop).folder.read_history()
    assert [row["learning_rate"] for row in history] == pytest.approx([0.03, 0.03, 0.015, 0.00075])
    assert history[0]["val_loss"] > history[-1]["val_loss"] > 0
    assert history[0]["siamese_output"] > 0
    assert run("a", 5).folder.read_history()[-1]["learning_rate"] == pytest.approx(0.000375)
    said = capsys.readouterr()
    assert not re.search("Epoch|Training|Vocabulary|Device|finished", said.out + said.err)
    draws = set()
    for seed in (1, 2):  # The caller's generators are not seeded anew.
        keras.utils.set_random_seed(seed)
        run("a", 5)
        draws |= {random.random(), np.random.random()}
    assert len(draws) == 4
    with pytest.raises(InputError, match="model=build"):
        keras_vqa.train(
            shapes / "questions.csv", features=shapes / "features.h5", out=tmp_path / "a"
        )


def test_a_builder_that_compiles_keeps_its_optimiser_and_loss(shapes, tmp_path):
    def build(preprocessor):
        model = simple_model(preprocessor, "softmax")
        model.compile(
            keras.optimizers.RMSprop(0.03),
            "sparse_categorical_crossentropy",
            metrics=["sparse_top_k_categorical_accuracy"],
        )
        return model

    given = {"features": shapes / "features.h5", "model": build}
    run = keras_vqa.train(
        shapes / "questions.csv", out=tmp_path / "a", settings={"epochs": 8}, **given
    )
    assert run.folder.read_history()[-1]["sparse_top_k_categorical_accuracy"] == 100
    assert run.folder.read_scores()["accuracy"] > 70
    with pytest.raises(InputError, match=r"`optimizer.learning_rate` would do nothing"):
        train_own(shapes, tmp_path / "b", model=build)


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("small", "model.rank", 3),
        ("small", "model.tag_width", 4),
        ("small", "encoder.share_openings", True),
        ("bottom-up", "model.classifier_units", 64),
        ("mutan", "model.classifier_units", 64),
        ("accurate", "model.attention_units", 64),
        ("visual7w-conv", "model.fusion_units", 64),
        ("visual7w-conv", "encoder.units", 64),
        ("visual7w-conv", "num_answers", 64),
    ],
)
def test_a_setting_that_the_model_does_not_read_is_refused_before_any_work(
    tmp_path, preset, key, value
):
    with pytest.raises(InputError, match=f"`{key}` would do nothing"):
        keras_vqa.train("absent.csv", out=tmp_path, preset=preset, settings={key: value})


def test_other_settings_that_would_do_nothing_are_refused(shapes, tmp_path):
    (glove := tmp_path / "glove.txt").write_text("square 1 2 3\n")
    given = {"out": tmp_path / "run", "features": shapes / "features.h5"}
    for options, message in (
        ({"settings": {"words.width": 9}, "glove": glove}, "`glove` give the width"),
        ({"settings": {"encoder.units": 9}, "model": simple_model}, "encoder.units"),
        ({"settings": {"siamese.vision": 1}, "model": simple_model}, 'no layer named "vision"'),
        (
            {
                "settings": {"siamese.vision": 1, "model.inputs": "question"},
                "preset": "visual7w-conv",
            },
            "vision",
        ),
        ({"glove": glove, "model": simple_model}, "3 wide"),
    ):
        with pytest.raises(InputError, match=message):
            keras_vqa.train(shapes / "questions.csv", **given, **options)


def test_mcb_takes_its_documented_key_and_freezes_only_pretrained_vectors(shapes, tmp_path):
    (tmp_path / "glove.txt").write_text("square 1 2 3\n")
    settings = keras_vqa.preset("mcb").override(tiny("mcb")).override({"model.classifier_units": 5})
    assert "model.classifier_units" not in unread_settings(settings)
    for glove in (None, tmp_path / "glove.txt"):
        data = prepare(
            shapes / "questions.csv", settings, features=shapes / "features.h5", glove=glove
        )
        model = Job(data, settings).trainer
        assert model.get_layer("attention").hidden_units == 5
        assert model.get_layer("words").trainable == (glove is None)


def test_damage_is_named_with_a_cure_and_nothing_is_overwritten(shapes, tmp_path):
    train_own(shapes, tmp_path / "whole")
    other = QuestionSet([Question(n, f"photo{n}", "Is it?", ("yes",)) for n in range(9)])
    for number, (name, keep, questions, message) in enumerate(
        (
            ("checkpoint.npz", 900, None, r"checkpoint.npz is damaged.*init_from"),
            ("checkpoint.npz", 0, None, r"checkpoint.npz is damaged"),
            ("model.keras", 900, None, r"model.keras is damaged.*Restore it"),
            ("words.json", 9, None, r"words.json is damaged"),
            ("model.keras", None, None, r"model.keras is missing"),
            ("model.keras", None, other, "other data"),
        )
    ):
        file = shutil.copytree(tmp_path / "whole", tmp_path / str(number)) / name
        file.unlink() if keep is None else file.write_bytes(file.read_bytes()[:keep])
        before = {path: path.read_bytes() for path in file.parent.glob("[!.]*")}
        with pytest.raises(InputError, match=message):
            train_own(shapes, file.parent, questions, settings={"epochs": 3})
        assert {path: path.read_bytes() for path in file.parent.glob("[!.]*")} == before
        if name != "checkpoint.npz":
            with pytest.raises(InputError, match=f"{name} is damaged"):
                keras_vqa.load(file.parent)


def test_a_history_file_that_cannot_be_replaced_does_not_stop_training(
    shapes, tmp_path, monkeypatch, capsys
):
    def as_on_windows(source, target, replace=Path.replace):
        if target.name == "history.csv" and target.exists():
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert len(train_own(shapes, tmp_path, settings={"epochs": 3}).folder.read_history()) == 1
    assert "open in another program" in capsys.readouterr().err
    assert len(train_own(shapes, tmp_path, settings={"epochs": 3}).folder.read_history()) == 3


def test_confidences_are_calibrated_on_the_validation_questions(shapes, tmp_path):
    """Trained on clean labels, and validated on labels of which a third are wrong."""
    clean, store = keras_vqa.read_questions(shapes / "questions.csv"), shapes / "features.h5"
    noisy = clean.holding([*clean, *clean, *(replace(q, answers=("none",)) for q in clean)])
    train_own(
        shapes, tmp_path, validation=noisy, settings={"epochs": 25, "optimizer.average_epochs": 0}
    )
    run = keras_vqa.load(tmp_path)
    confidence = np.mean([best.score for (best,) in run.predict(noisy, features=store, top=1)])
    assert run.description.temperature > 2
    assert confidence == pytest.approx(run.folder.read_scores()["accuracy"] / 100, abs=0.08)


def test_glove_starts_words_and_the_text_classifier(shapes, tmp_path):
    (tmp_path / "glove.txt").write_text("square 1 2 3\ntop 2 0 0\nleft 0 4 0\n")
    settings = keras_vqa.preset("bottom-up").override(tiny("bottom-up"))
    job = Job(
        prepare(
            shapes / "questions.csv",
            settings,
            features=shapes / "features.h5",
            glove=tmp_path / "glove.txt",
        ),
        settings,
    )
    close(
        job.trainer.get_layer("words").embeddings.numpy()[job.vocabulary.word_ids["square"]],
        [1, 2, 3],
    )
    close(
        job.trainer.get_layer("text_answers").kernel.numpy()[
            :, job.vocabulary.answer_id("top left")
        ],
        [1, 2, 0],
    )


WITHOUT_TENSORFLOW = """
import json, sys
sys.modules["tensorflow"] = None
import keras_vqa
table, store, settings = *sys.argv[1:3], json.loads(sys.argv[3])
for out, epochs in (("a", 8), ("b", 3), ("b", 8)):
    run = keras_vqa.train(table, features=store, out=out, settings=settings | {"epochs": epochs})
print(keras_vqa.load("b").evaluate(table, features=store)["accuracy"])
"""


def test_training_and_resuming_on_jax_without_tensorflow(shapes, tmp_path):
    settings = json.dumps(
        QUICK | {"encoder.depth": 1, "siamese.output": 1, "validation_share": 0.2}
    )
    arguments = shapes / "questions.csv", shapes / "features.h5", settings
    result = python(
        "-c", WITHOUT_TENSORFLOW, *arguments, environment={"KERAS_BACKEND": "jax"}, cwd=tmp_path
    )
    assert float(result.stdout) > 80
    assert same_checkpoint(tmp_path / "a", tmp_path / "b")
    moved = shutil.move(tmp_path / "b", tmp_path / "moved")
    assert keras_vqa.load(moved).evaluate(arguments[0], features=arguments[1])["accuracy"] == float(
        result.stdout
    )


def test_questions_that_bring_their_photos_need_no_folder(shapes, encoder_folder, tmp_path):
    import pyarrow.parquet

    rows = [
        {
            "image": {"bytes": (shapes / "photos" / q.image).read_bytes()},
            "question": q.text,
            "answer": q.answers[0],
        }
        for q in keras_vqa.read_questions(shapes / "questions.csv")
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), table := tmp_path / "q.parquet")
    backbone = {"backbone.name": str(encoder_folder), "backbone.resolution": 32}
    run = train_own(shapes, tmp_path / "run", table, features=None, settings=backbone)
    scores = run.evaluate(table)
    assert scores["trained_on"] == {"questions": 87, "photos": 29}
    assert run.evaluate(table, images=shapes / "photos") == scores
    named = run.evaluate(shapes / "questions.csv", images=shapes / "photos")
    assert (named["accuracy"], named["trained_on"]) == (scores["accuracy"], scores["trained_on"])
