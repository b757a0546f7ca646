"""A model of your own, from files to a SavedModel: own_model.py TABLE PHOTOS OUT [BACKBONE]"""

import sys

import keras
from keras import layers

import keras_vqa

table, photos, out, *backbone = sys.argv[1:]
settings = {"backbone.name": backbone[0] if backbone else "dinov2-small"}
preprocessor = keras_vqa.Preprocessor.from_questions(table, images=photos, settings=settings)
vocabulary, inputs = preprocessor.vocabulary, preprocessor.inputs("tokens", "regions")

words = layers.Embedding(len(vocabulary.words), 64, mask_zero=True)(inputs["tokens"])
asked = layers.Dense(256, "tanh")(layers.GRU(128)(words))
seen = layers.LayerNormalization()(layers.Dense(256)(layers.Flatten()(inputs["regions"])))
model = keras.Model(inputs, layers.Dense(len(vocabulary.answers))(asked + asked * seen))

model.compile("adam", keras.losses.CategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
batches = preprocessor.dataset(table, images=photos, model=model, batch_size=32, training=True)
model.fit(batches, epochs=15, shuffle=False, verbose=2)
keras_vqa.save(f"{out}/run", model, preprocessor)  # Every command now takes this folder.
keras_vqa.export(f"{out}/run", f"{out}/served")
