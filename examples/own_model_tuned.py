"""A model of your own under keras-tuner: own_model_tuned.py TABLE PHOTOS OUT [BACKBONE]"""

import sys
from functools import partial

import keras
from keras import layers

import keras_vqa
from keras_vqa.training.tuning import tune


def build(preprocessor, hp):
    vocabulary, inputs = preprocessor.vocabulary, preprocessor.inputs("tokens", "regions")
    units = hp.Choice("units", [64, 256])
    words = layers.Embedding(len(vocabulary.words), 64, mask_zero=True)(inputs["tokens"])
    asked = layers.Dense(units, "tanh")(layers.GRU(128)(words))
    seen = layers.LayerNormalization()(layers.Dense(units)(layers.Flatten()(inputs["regions"])))
    return keras.Model(inputs, layers.Dense(len(vocabulary.answers))(asked + asked * seen))


table, photos, out, *backbone = sys.argv[1:]
changes = {"backbone.name": backbone[0] if backbone else "dinov2-small", "siamese.output": 0}
settings = keras_vqa.preset("small").override(changes)
data = keras_vqa.training.prepare(table, settings, images=photos)
best = tune(data, settings, f"{out}/search", space={}, trials=2, model=build)
winner = partial(build, hp=best["hyperparameters"])
run = keras_vqa.train(table, images=photos, out=f"{out}/run", model=winner, settings=changes)
keras_vqa.export(run, f"{out}/served")
