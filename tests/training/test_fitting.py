import json
import shutil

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
from tests.support import QUICK, close, python, tiny


def train(shapes, out, questions=None, callbacks=(), **changes):
    table = questions or shapes / "questions.csv"
    return keras_vqa.train(
        table,
        features=shapes / "features.h5",
        out=out,
        settings=QUICK | changes,
        callbacks=callbacks,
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
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="other data"):
        patch.setattr("keras_vqa.text.vocabulary.tokenize", str.split)  # As in another version.
        train(shapes, tmp_path / "run", **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr(
            "os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device"))
        )
        train(shapes, tmp_path / "run", epochs=3, **options)
    assert {path.name: path.read_bytes() for path in (tmp_path / "run").glob("[!.]*")} == before


@pytest.mark.parametrize("family", ["gated-tanh", "relu"])
def test_init_from_matches_words_and_answers_by_name(shapes, tmp_path, family):
    settings = keras_vqa.preset().override(QUICK | {"model.family": family})
    data = prepare(shapes / "questions.csv", settings, features=shapes / "features.h5")
    old, folder = Job(data, settings.override({"seed": 1})), RunFolder(tmp_path)
    folder.write_description(old.description)
    source = keras_vqa.answering.Run(tmp_path, old.candidate)
    new = [Question(0, "photo0", "zebra zebra square", ("STRIPES",))] * 3 + [
        Question(1, "photo1", "where is it", ("Top Left",))
    ]
    data = prepare(QuestionSet(new), settings, features=shapes / "features.h5")
    job = Job(data, settings.override({"dropout.mode": "none"}), source)
    assert job.vocabulary.answers == ["STRIPES", "Top Left"]

    def logits(each):
        batches = keras_vqa.Batches(QuestionSet(new[-1:]), data.features, each.vocabulary, settings)
        return np.asarray(each.candidate(batches.batch(0)[0]))[
            0, 0, each.vocabulary.answer_id("top left")
        ]

    close(logits(job), logits(old))
    with pytest.raises(InputError, match="Cannot start from"):
        Job(data, settings.override({"model.fusion_units": 7}), source)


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
