import keras
import numpy as np

from keras_vqa.layers import AnswerAccuracy, SoftmaxLoss, SoftScoreLoss
from tests.support import close, gradients

LOGITS = np.log(np.array([[1, 3], [1, 1]], "float32"))


def test_soft_score_loss_sums_over_answers():
    targets = np.array([[0.3, 1], [0, 0]], "float32")
    first = np.log(2) - np.log(0.75)  # The sigmoids are 1/2 and 3/4.
    close(SoftScoreLoss()(targets, LOGITS), (first + 2 * np.log(2)) / 2)


def test_softmax_loss_ignores_a_question_without_a_known_answer():
    targets = np.array([[0, 1], [0, 0]], "float32")
    close(SoftmaxLoss()(targets, LOGITS), -np.log(0.75) / 2)
    close(gradients(lambda z: SoftmaxLoss()(targets, z), [LOGITS])[0], [[0.125, -0.125], [0, 0]])


def test_accuracy_is_the_top_answers_score_over_weighted_questions():
    metric, targets = AnswerAccuracy(), np.array([[[1, 0.6], [0.3, 0], [1, 1]]], "float32")
    metric.update_state(
        targets, np.array([[[0, 1], [1, 0], [1, 0]]], "float32"), np.array([[1.5, 1.5, 0]])
    )
    close(metric.result(), 0.45)


def test_callbacks_know_that_a_higher_accuracy_is_better():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile("sgd", SoftmaxLoss(), metrics=[AnswerAccuracy()], run_eagerly=True)
    stopper = keras.callbacks.EarlyStopping("accuracy")
    model.fit(np.eye(2), np.eye(2), callbacks=[stopper], verbose=0)
    assert stopper.monitor_op(1.0, 0.0)
