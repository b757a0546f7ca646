"""How long a user's small plain model waits for its data.

python benchmarks/own_model.py [QUESTIONS FEATURES.h5]

It compares an epoch of `Preprocessor.dataset` with one of the same batches held in memory. Without
arguments the data is made up, in the shape of VQA v2 and too large to be held between epochs.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import keras
from keras import layers
from workload import write_features, write_questions

import keras_vqa


def build(preprocessor):
    inputs, vocabulary = preprocessor.inputs("tokens", "regions"), preprocessor.vocabulary
    words = layers.Embedding(len(vocabulary.words), 128, mask_zero=True)(inputs["tokens"])
    asked = layers.GRU(256)(words)
    seen = layers.GlobalMaxPooling1D()(layers.Dense(256, "relu")(inputs["regions"]))
    return keras.Model(inputs, layers.Dense(len(vocabulary.answers))(asked * seen))


def measure(questions, store):
    preprocessor = keras_vqa.Preprocessor.from_questions(questions, features=store)
    model = build(preprocessor)
    model.compile("adam", keras.losses.CategoricalCrossentropy(from_logits=True))
    ours = preprocessor.dataset(
        questions, features=store, model=model, batch_size=64, training=True
    )
    sources, seconds = (ours, ours.cache()), ([], [])
    for _ in range(6):  # In turns, so that both meet the same machine.
        for source, times in zip(sources, seconds, strict=True):
            began = time.perf_counter()
            model.fit(source, shuffle=False, verbose=0)
            times.append(time.perf_counter() - began)
    read, held = (median(times[1:]) for times in seconds)
    print(f"An epoch: {read:.2f} s; from memory {held:.2f} s; waiting {1 - held / read:.1%}")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(keras_vqa.read_questions(sys.argv[1]), sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            *files, images = write_questions(scratch, 6000)
            measure(keras_vqa.read_questions(*files), write_features(Path(scratch, "f.h5"), images))
