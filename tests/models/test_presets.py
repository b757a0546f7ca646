import keras
import numpy as np
import pytest
from keras import ops

import keras_vqa
from keras_vqa.answering.prediction import batch_outputs
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.models import with_plain_inputs
from keras_vqa.models.building import precision
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.settings import PRESETS
from keras_vqa.training.compiling import make_loss
from tests.support import WIDTH, close, gradients, normal, python, tiny_model

FAMILIES = ["bottom-up", "bottom-up-relu", "mcb", "mutan", "accurate", "visual7w-conv-att-pos"]
RELOAD = """
import sys, keras, keras_vqa.layers, numpy as np
for name in sys.argv[1:]:
    saved = dict(np.load(name + ".npz"))
    expected = saved.pop("logits")
    np.testing.assert_allclose(keras.saving.load_model(name + ".keras")(saved), expected, atol=1e-6)
    print("same")
"""


@pytest.mark.parametrize("preset", PRESETS)
def test_every_weight_gets_a_finite_gradient_also_on_zero_features(shapes, preset):
    model, batches = tiny_model(shapes, preset)
    inputs, targets, weights = batches.batch(0)
    # The second half of the packs sees all-zero features.
    inputs = {
        n: np.concatenate([x, 0 * x if x.dtype == "float16" else x]) for n, x in inputs.items()
    }
    targets, weights = np.concatenate([targets] * 2), np.concatenate([weights] * 2)
    loss = make_loss(batches.settings)
    found = gradients(
        lambda: loss(targets, model(inputs, training=True), weights),
        weights=model.trainable_weights,
    )
    for weight, gradient in zip(model.trainable_weights, found, strict=True):
        assert np.isfinite(gradient).all(), weight.path
        # A bias on the one score of each choice cancels in the softmax.
        assert gradient.any() or weight.shape == (1,), weight.path


@pytest.mark.slow
def test_every_preset_gives_the_same_logits_in_a_new_process(shapes, tmp_path):
    for preset in PRESETS:
        model, batches = tiny_model(shapes, preset)
        inputs = batches.batch(0)[0]
        model.save(tmp_path / f"{preset}.keras")
        np.savez(tmp_path / f"{preset}.npz", logits=model(inputs), **inputs)
    assert python("-c", RELOAD, *PRESETS, cwd=tmp_path).stdout.count("same") == len(PRESETS)


@pytest.mark.parametrize("preset", FAMILIES)
def test_packed_questions_get_what_they_get_alone_with_10_or_100_regions(shapes, tmp_path, preset):
    model, trained_on = tiny_model(shapes, preset)
    settings = trained_on.settings
    regions = {
        f"i{n}": np.abs(normal(count, WIDTH, seed=n)).astype("float16")
        for n, count in enumerate((10, 100, 37))
    }
    images = [(name, ImageFeatures(r, r[:, :4] / 4, r[0])) for name, r in regions.items()]
    store = write_store(tmp_path / "f.h5", images, EncoderId("test"))
    questions = QuestionSet(
        [
            Question(n, f"i{n % 3}", q.text, choices=q.choices)
            for n, q in enumerate(trained_on.questions.questions[1:8:2])
        ]
    )
    vocabulary = keras_vqa.Vocabulary.fit(trained_on.questions, settings)
    model.run_eagerly, plain = True, with_plain_inputs(model)
    ((numbers, logits),) = batch_outputs(
        model, keras_vqa.Batches(questions, store, vocabulary, settings)
    )
    for number, found in zip(numbers[numbers >= 0], logits[numbers >= 0], strict=True):
        alone = keras_vqa.Batches(
            questions.holding([questions[number]]), store, vocabulary, settings
        )
        inputs = {name: x[:, 0] for name, x in alone.batch(0)[0].items() if name in plain.input}
        inputs["tokens"] = alone.encoded.tokens.values[None]
        if "tags" in inputs:
            inputs["tags"] = alone.encoded.tags.values[None]
        assert inputs["region_mask"].all()
        expected = np.asarray(plain(inputs))[0]
        close(found[: len(expected)], expected, 1e-3)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("preset", ["bottom-up-enhanced", *FAMILIES[1:]])
def test_mixed_precision_follows_float32(shapes, preset, policy):
    results = []
    for name in ("float32", policy):
        with precision(name):
            model, batches = tiny_model(shapes, preset, {"dropout.mode": "none"})
        inputs, targets, weights = batches.batch(0)
        assert model.output.dtype == "float32"

        def loss(model=model, batches=batches, inputs=inputs, targets=targets, weights=weights):
            return 64 * make_loss(batches.settings)(targets, model(inputs), weights)

        results.append(
            np.concatenate([g.ravel() for g in gradients(loss, weights=model.trainable_weights)])
        )
    exact, mixed = results
    assert np.dot(exact, mixed) / np.linalg.norm(exact) / np.linalg.norm(mixed) > 0.9


def test_a_blind_model_does_not_depend_on_the_image(shapes):
    model, batches = tiny_model(shapes, changes={"model.inputs": "question"}, training=False)
    logits = np.asarray(model(batches.batch(0)[0]))
    numbers = batches.layout(0).questions
    texts = np.array([batches.questions[n].text for n in numbers[numbers >= 0]])
    same = logits[numbers >= 0][texts == texts[0]]
    assert len(same) > 2
    close(same, np.broadcast_to(same[0], same.shape))


@pytest.mark.parametrize("preset", ["default", "mcb-enhanced"])
def test_each_path_can_have_its_own_word_embedding(shapes, preset):
    model, batches = tiny_model(shapes, preset, {"words.per_path": True})
    embeddings = model.get_layer("learned_words" if "mcb" in preset else "words").embeddings
    question, inputs = (
        keras.Model(model.input, model.get_layer("question").output),
        batches.batch(0)[0],
    )
    (gradient,) = gradients(lambda: ops.sum(question(inputs)[..., :12]), weights=[embeddings])
    assert gradient[:, :8].any()
    assert not gradient[:, 8:].any()
