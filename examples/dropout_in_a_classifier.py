"""Coherent and siamese dropout in an ordinary Keras classifier, on scikit-learn's digits."""

import keras
from sklearn.datasets import load_digits

from keras_vqa.layers import CoherentDropout
from keras_vqa.training import SiameseModel

keras.utils.set_random_seed(0)
images, labels = load_digits(return_X_y=True)

pixels = keras.Input((64,))
hidden = keras.layers.Dense(128, activation="relu")(pixels / 16)
# `hidden` feeds two branches. One seed gives both the same mask.
residual = keras.layers.Dense(128, activation="relu")(CoherentDropout(0.4, seed=1)(hidden))
joined = keras.layers.Add(name="joined")([residual, CoherentDropout(0.4, seed=1)(hidden)])
classifier = keras.Model(pixels, keras.layers.Dense(10)(joined))

model = SiameseModel(classifier, siamese_weight={"output": 1.0, "joined": 0.5})
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
model.fit(images[:1400], labels[:1400], epochs=20, verbose=2)
scores = model.evaluate(images[1400:], labels[1400:], return_dict=True, verbose=0)
print(f"Held-out accuracy: {scores['accuracy']:.3f}")
