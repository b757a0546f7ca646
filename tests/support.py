"""Small data and models for the tests."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import keras_vqa
from keras_vqa.features import EncoderId, ImageFeatures, write_store

ROOT = Path(__file__).parent.parent
COLOURS = {
    "red": (230, 20, 20),
    "green": (20, 200, 20),
    "blue": (20, 20, 230),
    "<script>": (240, 240, 0),
}
CORNERS = ("top left", "top right", "bottom left", "bottom right")
WIDTH = 12


def write_shapes(folder):
    """32 photos of a coloured square in one corner, and questions that need the photo."""
    (folder / "photos").mkdir()
    random, rows, images = np.random.default_rng(0), [], []
    for number in range(32):
        colour, corner = number % 4, number // 4 % 4
        pixels = random.integers(0, 30, (48, 80, 3), "uint8")
        top, left = 24 * (corner // 2), 40 * (corner % 2)
        pixels[top : top + 24, left : left + 40] = list(COLOURS.values())[colour]
        name = f"photo{number}.png"
        Image.fromarray(pixels).save(folder / "photos" / name)
        regions = 0.1 * random.random((4, WIDTH))
        regions[corner, [colour, 4 + corner]] = 2
        images.append((name, ImageFeatures.of_grid(regions, regions.mean(axis=0))))
        rows += [
            (name, "What colour is the square?", list(COLOURS)[colour], "|".join(COLOURS)),
            (name, "Where is it?", CORNERS[corner], "|".join(CORNERS)),
            (name, "Is the square in this photo a red one?", ["yes", "no"][colour > 0], "yes|no"),
        ]
    write_store(folder / "features.h5", images, EncoderId("test"))
    for name, columns in (("questions.csv", 3), ("choices.csv", 4)):
        with (folder / name).open("w", newline="") as file:
            table = [("image", "question", "answer", "choices"), *rows]
            csv.writer(file).writerows(row[:columns] for row in table)


def write_tiny_encoder(folder):
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 16],
        stackwise_num_blocks=[1, 1],
        stackwise_num_strides=[1, 2],
        block_type="basic_block",
    )
    backbone.save_to_preset(str(folder))
    keras_hub.layers.ResNetImageConverter(scale=1 / 64, offset=-1.0).save_to_preset(str(folder))


def tiny(preset):
    """A value for every setting, which keeps a preset's structure and trains in seconds."""
    given = keras_vqa.preset(preset)
    wide = 64 if given.model.family == "mcb" else 24
    changes = {
        "epochs": 2,
        "batch_size": 24,
        "min_batches": 1,
        "validation_share": 0,
        "folds": 0,
        "words.width": 8,
        "encoder.units": 12,
        "encoder.depth": min(2, given.encoder.depth),
        "encoder.paths": min(2, given.encoder.paths),
        "model.attention_units": wide,
        "model.fusion_units": wide,
        "model.classifier_units": 48,
        "model.tag_width": min(4, given.model.tag_width),
        "dropout.rate": 0.05,
        "optimizer.learning_rate": 0.02,
        "optimizer.decay": 1,
        "optimizer.average_epochs": min(0.5, given.optimizer.average_epochs),
    }
    flat = given.override(changes).flat()
    return {key: "null" if value is None else value for key, value in flat.items()}


# A bag of words compiles in a fraction of the time.
QUICK = tiny("small") | {
    "encoder.depth": 0,
    "encoder.paths": 1,
    "siamese.output": 0,
    "siamese.fusion": 0,
}


def adapted(blip_folder):
    """The settings of a quick model with an adapter on a tiny BLIP."""
    backbone = {"backbone.name": str(blip_folder), "backbone.resolution": 32, "backbone.grid": 2}
    adapter = {"adapter.units": 16, "adapter.siamese": 4, "dropout.adapter": 0.05}
    return QUICK | backbone | adapter | {"dropout.regions": 0.05, "words.unknown_rate": 0.05}


def simple_model(preprocessor, activation=None, units=32):
    """A user's own model, which compiles in a moment."""
    import keras
    from keras import layers

    inputs, vocabulary = preprocessor.inputs("tokens", "pooled"), preprocessor.vocabulary
    words = layers.Embedding(len(vocabulary.words), units, name="words")(inputs["tokens"])
    fused = layers.Multiply(name="fusion")(
        [keras.ops.sum(words, axis=1), layers.Dense(units)(inputs["pooled"]) + 1]
    )
    return keras.Model(
        inputs, layers.Dense(len(vocabulary.answers), activation)(layers.Dropout(0.05)(fused))
    )


def table_for(shapes, settings):
    return shapes / ("choices.csv" if settings.scores_choices else "questions.csv")


def tiny_model(shapes, preset="small", changes=None, training=True):
    """An untrained model and its batches."""
    import keras

    settings = keras_vqa.preset(preset).override(tiny(preset) | (changes or {}))
    questions = keras_vqa.read_questions(table_for(shapes, settings))
    vocabulary = keras_vqa.Vocabulary.fit(questions, settings)
    store = keras_vqa.FeatureStore(shapes / "features.h5")
    keras.utils.set_random_seed(0)
    model = keras_vqa.build_model(settings, vocabulary, WIDTH)
    for weight in model.non_trainable_weights:
        if not weight.numpy().any() and len(weight.shape) == 2:  # In place of text vectors.
            weight.assign(0.2 * normal(*weight.shape))
    return model, keras_vqa.Batches(questions, store, vocabulary, settings, training)


def gradients(function, arrays=(), weights=()):
    """Gradients of `function(*arrays)` for `arrays` and then for Keras `weights`."""
    import keras

    if keras.backend.backend() == "jax":
        import jax

        def pure(arrays, values):
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return function(*arrays)

        found = jax.jit(jax.grad(pure, argnums=(0, 1)))(list(arrays), [w.value for w in weights])
        return [np.asarray(g) for g in (*found[0], *found[1])]
    import tensorflow as tf

    tensors = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        result = function(*tensors)
    return [tf.convert_to_tensor(g).numpy() for g in tape.gradient(result, [*tensors, *weights])]


def python(*arguments, environment=None, check=True, **options):
    """Run Python in a new process that imports this checkout."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
        timeout=600,
        **options,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def randomize(layer):
    """Move every weight off its starting value, so that zero biases hide nothing."""
    for number, weight in enumerate(layer.trainable_weights):
        weight.assign(0.5 * np.random.default_rng(number).normal(size=weight.shape))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)
