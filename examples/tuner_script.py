"""Search over settings with any keras-tuner tuner.

python examples/tuner_script.py questions.csv features.h5 search [EPOCHS]
"""

import sys

import keras_tuner

import keras_vqa
from keras_vqa.training import prepare
from keras_vqa.training.tuning import OBJECTIVE, VQAHyperModel

question_file, store_file, out, *epochs = sys.argv[1:]
settings = keras_vqa.preset("small").override({"epochs": epochs[0] if epochs else 15})
data = prepare(question_file, settings, features=store_file)
model = VQAHyperModel(data, settings, space={"dropout.rate": [0.2, 0.5]})

tuner = keras_tuner.GridSearch(model, objective=OBJECTIVE, directory=out, project_name="dropout")
tuner.search()
print("Best:", tuner.get_best_hyperparameters()[0].values)
