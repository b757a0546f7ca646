"""A user's Keras model, from `fit` to a run that answers and exports."""

import json
import shutil

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_vqa
from keras_vqa import InputError, Preprocessor
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.training import SiameseModel
from tests.support import close, simple_model

COLOUR = "What colour is the square?"


@pytest.fixture
def source(shapes):
    return {"features": shapes / "features.h5"}


@pytest.fixture
def preprocessor(shapes, source):
    return Preprocessor.from_questions(shapes / "choices.csv", **source)


def test_a_data_set_is_one_finite_epoch_that_is_shuffled_afresh(shapes, source, preprocessor):
    model = simple_model(preprocessor)
    data = preprocessor.dataset(
        shapes / "choices.csv", model=model, batch_size=40, training=True, **source
    )
    first, second = ([(x["pooled"], y) for x, y in data] for _ in range(2))
    assert len(data) == 3
    assert [len(y) for _, y in first] == [40, 40, 16]
    rows = [np.concatenate([np.hstack(batch) for batch in epoch]) for epoch in (first, second)]
    assert len(np.unique(rows[0], axis=0)) == 96
    assert not np.array_equal(*rows)
    np.testing.assert_array_equal(*(np.unique(each, axis=0) for each in rows))


@pytest.mark.parametrize(
    ("activation", "loss", "kind"),
    [
        (None, keras.losses.CategoricalCrossentropy(from_logits=True), "softmax"),
        ("softmax", "sparse_categorical_crossentropy", "softmax"),
        ("sigmoid", "binary_crossentropy", "sigmoid"),
    ],
)
def test_stock_losses_fit_and_the_run_gives_the_models_own_probabilities(
    shapes, source, preprocessor, tmp_path, activation, loss, kind
):
    table, model = shapes / "questions.csv", simple_model(preprocessor, activation)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
    data = preprocessor.dataset(table, model=model, batch_size=24, training=True, **source)
    held = preprocessor.dataset(table, model=model, batch_size=50, **source)
    history = model.fit(data, validation_data=held, epochs=25, shuffle=False, verbose=0).history

    run = keras_vqa.load(keras_vqa.save(tmp_path / "run", model, preprocessor), compiled=False)
    scores = run.evaluate(table, **source)
    assert run.settings.loss == kind
    assert scores["accuracy"] == pytest.approx(100 * history["val_accuracy"][-1], abs=0.01)
    assert scores["accuracy"] > 80
    assert scores["trained_on"] == {"questions": 96, "photos": 32}
    assert len(run.folder.read_history()) == 25
    expected = model.predict(held, verbose=0)[6]
    expected = expected if activation else keras.ops.softmax(expected)
    found = dict(run.ask("photo2", COLOUR, top=99, **source).answers)
    close([found[answer] for answer in run.vocabulary.answers], expected, 1e-3)


def attending_chooser(preprocessor):
    """Scores choices, ignores padding, and returns its attention."""
    inputs = preprocessor.inputs("tokens", "tags", "choices", "regions", "boxes")
    embed = layers.Embedding(len(preprocessor.vocabulary.words), 8)
    asked = ops.mean(embed(inputs["tokens"]) + layers.Embedding(64, 8)(inputs["tags"]), axis=1)
    keys = layers.Dense(8)(ops.concatenate([inputs["regions"], inputs["boxes"]], axis=-1))
    attention = ops.softmax(ops.einsum("brw,bw->br", keys, asked))
    seen = ops.einsum("br,brw->bw", attention, keys)
    logits = 50 * ops.einsum("bcw,bw->bc", ops.mean(embed(inputs["choices"]), axis=2), seen)
    return keras.Model(inputs, {"logits": logits, "region_attention": attention})


def test_a_model_that_scores_choices_answers_alike_alone_in_a_batch_and_exported(
    shapes, source, preprocessor, tmp_path
):
    model, questions = (
        attending_chooser(preprocessor),
        keras_vqa.read_questions(shapes / "choices.csv"),
    )
    model.compile("adam", {"logits": keras.losses.CategoricalCrossentropy(from_logits=True)})
    model.fit(
        preprocessor.dataset(questions, model=model, training=True, **source),
        shuffle=False,
        verbose=0,
    )
    run = keras_vqa.load(keras_vqa.save(tmp_path / "run", model, preprocessor), compiled=False)
    rankings, store = run.predict(questions, **source), keras_vqa.FeatureStore(source["features"])
    for question, ranking in zip(questions.questions[:3], rankings, strict=False):
        answer = run.ask(question.image, question.text, question.choices, **source)
        assert dict(answer.answers) == pytest.approx(dict(ranking), abs=1e-5)
        assert sum(score for _, score in ranking) == pytest.approx(1)
    assert answer.region_attention.shape == (4, 1)
    assert abs(answer.score - 0.5) > 1e-3

    import tensorflow as tf

    served = tf.saved_model.load(keras_vqa.export(run, tmp_path / "served"))
    reply = served.signatures["serving_default"](
        question=tf.constant([question.text]),
        tags=tf.constant([" ".join(keras_vqa.text.part_of_speech_tags(question.text))]),
        choices=tf.constant([[*question.choices, ""]]),
        regions=tf.constant(store[question.image].regions[None], "float32"),
        boxes=tf.constant(store[question.image].boxes[None]),
    )
    close(reply["scores"][0], [*(score for _, score in answer.answers), 0], 1e-3)


def test_a_built_in_model_takes_packs_from_the_same_data_set(
    shapes, source, preprocessor, tmp_path
):
    settings = keras_vqa.preset("small").override({"encoder.depth": 0, "encoder.paths": 1})
    model = SiameseModel(
        keras_vqa.build_model(settings, preprocessor.vocabulary, preprocessor.feature_width)
    )
    inputs, targets, weights = next(
        iter(preprocessor.dataset(shapes / "questions.csv", model=model, **source))
    )
    assert targets.shape[:2] == weights.shape == inputs["image_index"].shape
    run = keras_vqa.load(keras_vqa.save(tmp_path, model, preprocessor), compiled=False)
    close(run.model(inputs), model(inputs))


def test_only_training_rows_reach_the_vocabulary_and_the_training_batches(source):
    rows = [("photo0", "apple?", "train"), ("photo1", "pear?", "val"), ("photo2", "plum?", "test")]
    questions = QuestionSet(
        [Question(0, image, text, (text,), split=split) for image, text, split in rows]
    )
    preprocessor = Preprocessor.from_questions(questions, **source)
    assert (preprocessor.vocabulary.words[2:], preprocessor.vocabulary.answers) == (
        ["apple"],
        ["apple?"],
    )
    model = simple_model(preprocessor)
    for training, token in ((True, 2), (False, 1)):
        ((inputs, _),) = preprocessor.dataset(questions, model=model, training=training, **source)
        assert np.asarray(inputs["tokens"])[:, 0].tolist() == [token]


def test_a_model_that_does_not_fit_is_refused_with_the_reason(preprocessor, tmp_path):
    class Subclassed(keras.Model):
        def call(self, inputs):
            return inputs["pooled"]

    pooled, other = preprocessor.inputs("pooled"), keras.Input((3,), name="pixels")
    flat = keras.Input((), name="pooled")
    for model, message in (
        (Subclassed(), "made from named inputs"),
        (keras.Model(other, layers.Dense(10)(other)), "Received: pixels"),
        (keras.Model(flat, flat + 1), "axes"),
        (keras.Model(pooled, layers.Dense(7)(pooled["pooled"])), r"\(batch, 10\)"),
    ):
        with pytest.raises(InputError, match=message):
            keras_vqa.save(tmp_path / "run", model, preprocessor)
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="one or more of tokens"):
        preprocessor.inputs("token")


def test_loading_runs_no_code_and_says_what_to_import(preprocessor, source, tmp_path, capsys):
    @keras.saving.register_keras_serializable("mine")
    class Twice(layers.Layer):
        def call(self, inputs):
            return 2 * inputs

    pooled = preprocessor.inputs("pooled")["pooled"]
    keras_vqa.save(tmp_path, keras.Model([pooled], Twice()(layers.Dense(10)(pooled))), preprocessor)
    assert keras_vqa.load(tmp_path, compiled=False).ask("photo1", COLOUR, **source).answer
    del keras.saving.get_custom_objects()["mine>Twice"]
    with pytest.raises(InputError, match=r"uses `Twice`.* Import `.*test_own_model`"):
        keras_vqa.load(tmp_path)

    doubled = layers.Lambda(lambda x: 2 * x)(layers.Dense(10)(pooled))
    keras_vqa.save(tmp_path, keras.Model(pooled, doubled), preprocessor)
    assert "will not load" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"cannot be loaded.*Lambda"):
        keras_vqa.load(tmp_path)
    with pytest.raises(InputError, match=r"keras_vqa\.save"):
        keras_vqa.load(tmp_path / "model.keras")


def test_save_never_replaces_a_trained_run_or_a_strangers_files(preprocessor, photo_run, tmp_path):
    model, trained = (
        simple_model(preprocessor),
        shutil.copytree(photo_run.folder.path, tmp_path / "trained"),
    )
    with pytest.raises(InputError, match="that `train` made"):
        keras_vqa.save(trained, model, preprocessor, overwrite=True)
    assert (trained / "model.keras").read_bytes() == photo_run.folder.model.read_bytes()
    (tmp_path / "run.json").write_text(json.dumps({"mine": True}))
    with pytest.raises(InputError, match="overwrite=True"):
        keras_vqa.save(tmp_path, model, preprocessor)
