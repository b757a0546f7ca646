"""From files to an exported model with your own `compile` and `fit`.

python examples/fit_script.py questions.csv features.h5 exported [EPOCHS]
"""

import sys

import keras

import keras_vqa
from keras_vqa.layers import AnswerAccuracy, SoftmaxLoss
from keras_vqa.models import set_feature_statistics, with_plain_inputs
from keras_vqa.questions import hold_out
from keras_vqa.training import SiameseModel

question_file, store_file, out, *epochs = sys.argv[1:]
settings, store = keras_vqa.preset("small"), keras_vqa.FeatureStore(store_file)
train, validation = hold_out(keras_vqa.read_questions(question_file), share=0.2)
vocabulary = keras_vqa.Vocabulary.fit(train, settings)
batches = keras_vqa.Batches(train, store, vocabulary, settings, training=True)

model = keras_vqa.build_model(settings, vocabulary, store.width)
set_feature_statistics(model, store, train.images)
siamese = SiameseModel(model, siamese_weight={"output": 1.0, "fusion": 1.0})
siamese.compile("adam", SoftmaxLoss(), weighted_metrics=[AnswerAccuracy()], jit_compile=True)
siamese.fit(
    batches.dataset(),
    steps_per_epoch=len(batches),
    epochs=int(epochs[0]) if epochs else 20,
    validation_data=keras_vqa.Batches(validation, store, vocabulary, settings).dataset(),
    callbacks=[
        keras.callbacks.EarlyStopping(
            "val_accuracy", mode="max", patience=5, restore_best_weights=True
        )
    ],
    shuffle=False,
    verbose=2,
)
with_plain_inputs(model).export(out)  # Token ids and regions in, logits out.
