"""A training step of the Visual7W MLP at the paper's sizes, beside the literal four-copy model."""

import time

import keras
import numpy as np
from keras import layers, ops

import keras_vqa
from keras_vqa.allocator import keep_freed_memory
from keras_vqa.cli.printing import print_table
from keras_vqa.features import EncoderId, ImageFeatures
from keras_vqa.features.source import OneImage
from keras_vqa.photos.index import ImageIndex
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.training import compile_for_training

WORDS, WIDTH, RANDOM = 10_000, 2048, np.random.default_rng(0)


def seconds_per_step(model, batch):
    times = []
    for _ in range(10):
        began = time.perf_counter()
        model.train_on_batch(*batch)
        times.append(time.perf_counter() - began)
    return float(np.median(times[2:]))


def literal(size, jit_compile):
    image, question = keras.Input((WIDTH,)), keras.Input((7,), dtype="int32")
    choices, embedding = keras.Input((4, 2), dtype="int32"), layers.Embedding(WORDS, 300)
    copies = [layers.RepeatVector(4)(x) for x in (image, ops.mean(embedding(question), axis=1))]
    joined = layers.Concatenate()([*copies, ops.mean(embedding(choices), axis=2)])
    rows, l2 = ops.reshape(joined, (-1, WIDTH + 600)), keras.regularizers.L2(1e-6)
    hidden = layers.Dropout(0.5)(layers.Dense(8192, "relu", kernel_regularizer=l2)(rows))
    logits = ops.reshape(layers.Dense(1, kernel_regularizer=l2)(hidden), (-1, 4))
    model = keras.Model([image, question, choices], logits)
    model.compile(
        keras.optimizers.Adam(1e-4),
        keras.losses.CategoricalCrossentropy(True),
        jit_compile=jit_compile,
    )
    ids = [RANDOM.integers(WORDS, size=shape) for shape in ((size, 7), (size, 4, 2))]
    return seconds_per_step(
        model, ([RANDOM.random((size, WIDTH), "float32"), *ids], np.eye(4)[ids[0][:, 0] % 4])
    )


def ours(size):
    settings = keras_vqa.preset("visual7w-penultimate").override({"batch_size": size})
    words = [f"w{n}" for n in range(WORDS)]

    def text(length):
        return " ".join(RANDOM.choice(words, length))

    choices = [tuple(text(2) for _ in range(4)) for _ in range(size)]
    questions = QuestionSet([Question(n, str(n), text(7), c[:1], c) for n, c in enumerate(choices)])
    regions = RANDOM.random((1, WIDTH))
    features = OneImage(ImageFeatures.of_grid(regions, regions[0]), EncoderId("benchmark"))
    features.index = ImageIndex(questions.images, "benchmark")
    vocabulary = keras_vqa.Vocabulary(words, [], "exact")
    batches = keras_vqa.Batches(questions, features, vocabulary, settings, training=True)
    model = compile_for_training(keras_vqa.build_model(settings, vocabulary, WIDTH), settings, 1)
    return seconds_per_step(model, batches.batch(0))


if __name__ == "__main__":
    rows = [{"batch": str(size), "plain ms": 1e3 * literal(size, "auto")} for size in (128, 32)]
    keep_freed_memory()  # As `train` does. The literal model with XLA gets it too.
    for row in rows:
        size = int(row["batch"])
        row |= {"plain with XLA ms": 1e3 * literal(size, True), "ours ms": 1e3 * ours(size)}
        row |= {
            "ratio": row["plain ms"] / row["ours ms"],
            "ratio to XLA": row["plain with XLA ms"] / row["ours ms"],
        }
    print_table(rows)
