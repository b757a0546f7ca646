"""Every preset, made narrow, on the first questions of a real set, beside the majority answer.

python benchmarks/fit_every_preset.py CHOICES.csv FEATURES.h5

The table needs choices (see daquar_choices.py); open-ended presets do not see them. The
accuracy is on the training questions: it shows that a model can fit, not that it generalises.
"""

import sys
import tempfile
from dataclasses import replace

import keras

import keras_vqa
from keras_vqa.cli.printing import print_table
from keras_vqa.reporting.analysis import majority_accuracies
from keras_vqa.scoring.scorers import percent
from keras_vqa.settings import PRESETS

table, store = sys.argv[1:]
first, rows = keras_vqa.read_questions(table), []
first = first.holding(first.questions[:128])
for name in PRESETS:
    given = keras_vqa.preset(name)
    narrow = {
        "words.width": 32,
        "encoder.units": 32,
        "model.attention_units": 64,
        "model.fusion_units": 256,
    }
    narrow |= {
        "model.classifier_units": min(256, given.model.classifier_units),
        "dropout.rate": 0.1,
    }
    quick = {
        "epochs": 30,
        "batch_size": 16,
        "validation_share": 0,
        "folds": 0,
        "optimizer.learning_rate": 4e-3,
        "optimizer.decay": 1,
    }
    questions = (
        first if given.scores_choices else first.holding(replace(q, choices=()) for q in first)
    )
    with tempfile.TemporaryDirectory() as out:
        run = keras_vqa.train(
            questions, features=store, out=out, preset=name, settings=narrow | quick
        )
        accuracy = run.evaluate(questions, features=store)["accuracy"]
    rows.append(
        {
            "preset": name,
            "accuracy": accuracy,
            "majority": percent(majority_accuracies(questions, run.vocabulary)),
        }
    )
    keras.backend.clear_session()
print_table(rows)
