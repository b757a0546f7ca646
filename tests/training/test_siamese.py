import keras
import numpy as np
import pytest
from keras import ops

from keras_vqa.layers import CoherentDropout
from keras_vqa.models.building import precision
from keras_vqa.training import SiameseModel, compile_for_training
from keras_vqa.training.devices import Devices
from tests.support import close, normal, tiny_model

X, Y, WEIGHTS = normal(4, 6), normal(4, 2), np.array([2, 0, 1, 0.5], "float32")


class Penalty(keras.layers.Layer):
    def call(self, x):
        self.add_loss(0.1 * ops.mean(ops.square(ops.cast(x, "float32"))))
        return x


def small(rate=0.5, penalty=False):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((6,))
    hidden = keras.layers.Dense(5, name="hidden")(CoherentDropout(rate, seed=1)(inputs))
    return keras.Model(inputs, keras.layers.Dense(2)(Penalty()(hidden) if penalty else hidden))


@pytest.mark.parametrize("jit", [False, True])
def test_the_loss_is_equation_9_with_sample_weights_and_added_losses(jit):
    model = small(penalty=True)
    w1, b1, w2, b2 = model.get_weights()
    siamese = SiameseModel(model, {"output": 3.0, "hidden": 0.5})
    siamese.compile("sgd", "mse", jit_compile=jit)
    logs = siamese.train_on_batch(X, Y, WEIGHTS, return_dict=True)

    probe = keras.Sequential([keras.Input((6,)), CoherentDropout(0.5, seed=1)])
    hidden = np.asarray(probe(np.repeat(X, 2, axis=0), training=True)) @ w1 + b1
    output = hidden @ w2 + b2
    task = np.mean([WEIGHTS * ((output[i::2] - Y) ** 2).mean(axis=1) for i in (0, 1)])
    distances = [
        ((np.tanh(t[0::2]) - np.tanh(t[1::2])) ** 2).mean(axis=1) for t in (output, hidden)
    ]
    expected = (
        task + 0.1 * np.mean(hidden**2) + np.mean(WEIGHTS * (3 * distances[0] + 0.5 * distances[1]))
    )
    close(logs["loss"], expected)
    close(logs["siamese_output"], np.average(distances[0], weights=WEIGHTS))
    close(logs["siamese_hidden"], np.average(distances[1], weights=WEIGHTS))


@pytest.mark.parametrize(("policy", "accumulate"), [("float32", 2), ("mixed_float16", None)])
def test_without_dropout_it_trains_as_the_model_does(policy, accumulate):
    results = []
    for wrap in (lambda model: model, lambda model: SiameseModel(model, 5.0)):
        with precision(policy):
            model = small(rate=0.0)
        start, trainer = model.get_weights(), wrap(model)
        trainer.compile(keras.optimizers.SGD(0.1, gradient_accumulation_steps=accumulate), "mse")
        assert isinstance(trainer.optimizer, keras.optimizers.LossScaleOptimizer) == (
            policy != "float32"
        )
        trainer.fit(X, Y, sample_weight=WEIGHTS, batch_size=2, epochs=4, shuffle=False, verbose=0)
        assert not np.allclose(model.get_weights()[0], start[0])
        results.append(model.get_weights()[0])
    close(*results, 5e-3)


def test_the_distance_falls_and_inference_is_one_plain_pass(tmp_path):
    distances = []
    for gamma in (0.0, 20.0):
        model = small()
        siamese = SiameseModel(model, gamma)
        siamese.compile(keras.optimizers.Adam(0.05), "mse")
        x = normal(256, 6)
        history = siamese.fit(x, x[:, :2], validation_data=(X, Y), epochs=5, verbose=0).history
        assert set(history) == {"loss", "siamese_output", "val_loss"}
        distances.append(history["siamese_output"][-1])
    assert distances[1] < distances[0] / 5
    close(siamese.predict(X, verbose=0), model(X))
    close(siamese.evaluate(X, Y, verbose=0), np.mean((np.asarray(model(X)) - Y) ** 2))
    siamese.save(tmp_path / "siamese.keras")
    loaded = keras.saving.load_model(tmp_path / "siamese.keras")
    close(loaded(X), model(X))
    assert loaded.train_on_batch(X, Y, return_dict=True)["siamese_output"] > 0


@pytest.mark.parametrize("offset", [0.0, -12.0])
def test_a_centred_output_is_pulled_together_wherever_its_logits_lie(offset):
    inner = small()
    w1, b1, w2, b2 = inner.get_weights()
    masked = ops.pad(inner.output + offset, ((0, 0), (0, 1)), constant_values=-1e4)
    siamese = SiameseModel(keras.Model(inner.input, masked), center_output=True)
    siamese = SiameseModel.from_config(siamese.get_config())
    siamese.set_weights(inner.get_weights())
    siamese.compile("sgd", "mae", run_eagerly=True)
    found = siamese.train_on_batch(X, normal(4, 3), return_dict=True)["siamese_output"]

    dropped = CoherentDropout(0.5, seed=1)(np.repeat(X, 2, axis=0), training=True)
    pairs = ((np.asarray(dropped) @ w1 + b1) @ w2 + b2).reshape(4, 2, 2)
    bounded = np.tanh(pairs - pairs.mean(axis=1, keepdims=True))
    close(found, np.square(bounded[:, 0] - bounded[:, 1]).mean() * 2 / 3)


def test_evaluate_lists_the_loss_and_the_metrics_in_order():
    model = small()
    siamese = SiameseModel(model)
    siamese.compile("sgd", "mse", metrics=["mae", "cosine_similarity"])
    logs = siamese.evaluate(X, Y, verbose=0, return_dict=True)
    assert siamese.evaluate(X, Y, verbose=0) == [
        logs[n] for n in ("loss", "mae", "cosine_similarity")
    ]


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dropout, self.dense = keras.layers.Dropout(0.5), keras.layers.Dense(2, name="last")

    def call(self, inputs, training=False):
        return {"y": self.dense(self.dropout(inputs["x"], training=training))}


def test_it_wraps_subclassed_and_unbuilt_sequential_models():
    stack = keras.Sequential(
        [keras.layers.Dropout(0.5), keras.layers.Dense(4, name="a"), keras.layers.Dense(2)]
    )
    for siamese, x, y, key in (
        (SiameseModel(stack, {"a": 1.0}), X, Y, "siamese_a"),
        (SiameseModel(Subclassed()), {"x": X}, {"y": Y}, "siamese_output"),
    ):
        siamese.compile("sgd", "mse")
        assert siamese.fit(x, y, verbose=0).history[key][0] > 0
    with pytest.raises(ValueError, match=r"lacks: \['nope'\]"):
        SiameseModel(small(), {"nope": 1.0})


@pytest.mark.parametrize("site", ["regions", "words"])
def test_the_passes_differ_at_each_site_also_on_a_shared_image(shapes, site):
    taps = {f"siamese.{tap}": 1.0 for tap in ("output", "fusion", "question", "vision")}
    changes = taps | {"dropout.rate": 0, f"dropout.{site}": 0.5, "questions_per_image": 3}
    model, batches = tiny_model(shapes, "bottom-up-relu", changes | {"dropout.attention": 0})
    inputs, targets, weights = batches.batch(0)
    assert inputs["regions"].shape[1] < inputs["image_index"].shape[1]
    trainer = compile_for_training(model, batches.settings, len(batches), Devices.jit_compile)
    logs = trainer.train_on_batch(inputs, targets, weights, return_dict=True)
    assert logs["siamese_vision"] > 0
    assert logs["siamese_output"] > 0
    assert (logs["siamese_question"] > 1e-9) == (site == "words")
