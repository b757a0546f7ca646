import keras
import numpy as np
import pytest
from keras import ops

from keras_vqa import layers
from tests.support import close, normal, randomize, softmax

IMAGE_INDEX = np.array([[1, 0, -1]], "int32")
MASK = np.array([[[1, 1, 1], [1, 1, 0]]], bool)
BOXES = np.array([[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1]], "float32")


def test_each_member_has_its_own_dense_layer():
    layer, inputs = layers.MemberDense(4), normal(5, 2, 3)
    layer.build(inputs.shape)
    randomize(layer)
    kernel, bias = layer.get_weights()
    close(layer(inputs)[:, 1], inputs[:, 1] @ kernel[1] + bias[1])


@pytest.mark.parametrize(
    ("kind", "loss"), [("softmax", layers.SoftmaxLoss()), ("sigmoid", layers.SoftScoreLoss())]
)
def test_averaged_members_train_on_the_mean_of_their_own_losses(kind, loss):
    layer, logits = layers.AverageMembers(kind), normal(1, 3, 2, 4)
    targets, weights = np.eye(4, dtype="float32")[None, :3], np.array([[1.5, 1.5, 0]], "float32")
    close(layer(logits, IMAGE_INDEX), logits.mean(axis=2))
    assert not layer.losses

    together = loss(targets, layer(logits, IMAGE_INDEX, training=True), weights) + sum(layer.losses)
    close(together, np.mean([loss(targets, logits[:, :, member], weights) for member in range(2)]))


def test_the_gap_of_members_is_their_divergence_from_the_ensemble():
    layer, logits = layers.AverageMembers("softmax", gap_weight=3), normal(1, 3, 2, 4)
    layer(logits, IMAGE_INDEX, training=True)
    members, ensemble = softmax(logits[0, :2]), softmax(logits[0, :2].mean(axis=1, keepdims=True))
    close(sum(layer.losses), 3 * (ensemble * np.log(ensemble / members)).sum(axis=-1).mean())


def test_words_are_picked_within_their_own_question():
    vectors, scores = normal(1, 1, 4, 5), normal(1, 1, 4, 2)
    owners = np.array([[[0, 0, 1, -1]]], "int32")
    picked = np.asarray(layers.PickWords()(vectors, scores, owners, IMAGE_INDEX))[0]
    close(picked[0], softmax(scores[0, 0, :2].T) @ vectors[0, 0, :2])
    close(picked[1], [vectors[0, 0, 2]] * 2)
    assert not picked[2].any()


def test_attention_moves_from_the_anchor_in_the_asked_direction():
    regions, boxes = np.tile(np.eye(3, dtype="float32"), (1, 2, 1, 1)), np.tile(BOXES, (1, 2, 1, 1))
    anchor = np.tile(30 * regions[0, 0, 0], (1, 3, 2, 1))  # The top left region.
    relation = np.zeros((1, 3, 2, 6), "float32")
    relation[:, :, 0, 4] = relation[:, :, 1, 5] = 20  # To its right; below it.
    seen, mean, weights = layers.RelativeAttention()(
        regions, boxes, MASK, IMAGE_INDEX, 0 * anchor, anchor, relation
    )
    close(seen[0, 1], [[0, 1, 0], [0, 0, 1]], 1e-3)
    close(mean[0, 1, :, 0], [0, 0.5, 0.5], 1e-3)
    close(weights[0, 0, 1], [0.5, 0.5, 0], 1e-3)  # That image has no region below.


def test_relative_attention_follows_its_equation():
    regions, boxes = normal(1, 2, 3, 4), np.tile(BOXES, (1, 2, 1, 1))
    target, anchor, relation = normal(1, 3, 1, 4), normal(1, 3, 1, 4, seed=1), normal(1, 3, 1, 6)
    weights = layers.RelativeAttention()(
        regions, boxes, MASK, IMAGE_INDEX, target, anchor, relation
    )[2]
    rows, centres = regions[0, 0], BOXES[:, :2] + BOXES[:, 2:]
    offset = centres[None] - centres[:, None]
    fit = np.concatenate([offset, abs(offset), np.sign(offset)], -1) @ relation[0, 1, 0]
    nearby = np.log(softmax(rows @ anchor[0, 1, 0]) @ np.exp(fit))
    close(weights[0, 1, 0], softmax(rows @ target[0, 1, 0] + nearby))


def test_evidence_is_the_log_of_the_weighted_odds():
    matches = np.log(np.array([[[[1], [2], [6]], [[3], [5], [99]]]], "float32"))
    weights = np.array([[[[1, 0, 0]], [[0, 0.5, 0.5]], [[0, 0, 0]]]], "float32")
    gains = ops.convert_to_tensor(np.tile(np.array([2, 1], "float32"), (1, 3, 1, 1)))
    evidence = np.asarray(layers.AnswerEvidence()(matches, MASK, IMAGE_INDEX, weights, gains))
    close(evidence[0, :2].ravel(), np.log([3**2 * 4, 4**2 * 3]))
    assert np.isfinite(evidence).all()


def test_a_fixed_projection_stays_frozen_in_a_loaded_model(tmp_path):
    inputs = keras.Input((2, 3))
    outputs = layers.MemberDense(2, 0.5, 1.5)(layers.FixedProjection(4, trainable=True)(inputs))
    keras.Model(inputs, outputs).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [tuple(weight.shape) for weight in loaded.non_trainable_weights] == [(3, 4)]
    close(loaded(normal(5, 2, 3)), np.full((5, 2, 2), 1.5))
