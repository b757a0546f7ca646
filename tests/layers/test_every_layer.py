"""One check for every public layer."""

import keras
import numpy as np
import pytest
from keras import ops

from keras_vqa import layers
from keras_vqa.models.building import precision
from tests.support import close, gradients, normal

WORDS, REGIONS, QUESTION = normal(2, 5, 6), normal(2, 3, 8), normal(2, 6)
LANES, OWNERS = normal(2, 1, 4, 6), np.array([[[0, 0, 1, -1]]] * 2, "int32")
IMAGE_INDEX = np.array([[0, 2]] * 2, "int32")
IMAGES, REAL = normal(2, 3, 5, 4), np.ones((2, 3, 5), bool)
MEMBERS, BOXES = normal(2, 2, 3, 4), np.abs(normal(2, 3, 5, 4, seed=1)).round(1) / 4
CASES = {
    "AnswerEvidence": (
        layers.AnswerEvidence,
        [IMAGES, REAL, IMAGE_INDEX, np.abs(normal(2, 2, 3, 5)), normal(2, 2, 3, 2)],
    ),
    "AverageMembers": (lambda: layers.AverageMembers("softmax"), [MEMBERS, IMAGE_INDEX]),
    "FixedProjection": (lambda: layers.FixedProjection(4), [WORDS]),
    "MixMembers": (lambda: layers.MixMembers("softmax", (0.5, 0.3, 0.2)), [MEMBERS, IMAGE_INDEX]),
    "MemberDense": (lambda: layers.MemberDense(4), [WORDS]),
    "PickWords": (layers.PickWords, [LANES, normal(2, 1, 4, 3), OWNERS, IMAGE_INDEX]),
    "RelativeAttention": (
        layers.RelativeAttention,
        [IMAGES, BOXES, REAL, IMAGE_INDEX, MEMBERS, -MEMBERS, normal(2, 2, 3, 6)],
    ),
    "CandidateDense": (lambda: layers.CandidateDense(4, "relu"), [[WORDS, QUESTION]]),
    "CoherentDropout": (lambda: layers.CoherentDropout(0.3, seed=1), [WORDS]),
    "CompactBilinearFusion": (lambda: layers.CompactBilinearFusion(15), [REGIONS, QUESTION]),
    "ConcatFusion": (lambda: layers.ConcatFusion(4, 0.2, 0.2), [REGIONS, QUESTION]),
    "Embedding": (lambda: layers.Embedding(3, 4), [IMAGE_INDEX]),
    "GatedProductFusion": (lambda: layers.GatedProductFusion(4), [REGIONS, QUESTION]),
    "GatedTanh": (lambda: layers.GatedTanh(4, 0.2), [WORDS]),
    "MaskedMean": (layers.MaskedMean, [WORDS, np.array([[3, 1, 0, 0, 0]] * 2, "int32")]),
    "MultiPathEncoder": (lambda: layers.MultiPathEncoder(4, 2, 3, "srgd", cell="lstm"), [WORDS]),
    "MutanFusion": (lambda: layers.MutanFusion(4, rank=2), [REGIONS, QUESTION]),
    "ParallelCoAttention": (lambda: layers.ParallelCoAttention(4, 0.1), [REGIONS, WORDS]),
    "PartOfSpeechLayer": (
        lambda: layers.PartOfSpeechLayer(4, 5, 3),
        [WORDS, np.array([[3, 1, 2, 0, 0]] * 2, "int32")],
    ),
    "PoolWords": (lambda: layers.PoolWords("last"), [LANES, OWNERS, IMAGE_INDEX]),
    "Projection": (lambda: layers.Projection(4, "tanh", initial_bias=0.5), [WORDS]),
    "QuestionStarts": (layers.QuestionStarts, [OWNERS]),
    "ReluProductFusion": (lambda: layers.ReluProductFusion(4), [REGIONS, QUESTION]),
    "ResidualGRUStack": (lambda: layers.ResidualGRUStack(4, 2), [WORDS]),
    "SpreadImages": (layers.SpreadImages, [REGIONS, IMAGE_INDEX]),
    "Standardize": (layers.Standardize, [REGIONS]),
    "TopDownAttention": (
        lambda: layers.TopDownAttention(layers.ConcatFusion(4), 2, hidden_units=3, dropout=0.1),
        [REGIONS, QUESTION],
    ),
    "WeightNormDense": (lambda: layers.WeightNormDense(4), [WORDS]),
}


def as_model(name):
    make, arguments = CASES[name]
    inputs = keras.tree.map_structure(
        lambda a: keras.Input(a.shape[1:], dtype=a.dtype.name), arguments
    )
    outputs = keras.tree.flatten(make()(*inputs))
    return keras.Model(
        keras.tree.flatten(inputs),
        ops.concatenate(outputs[:2], -1) if "CoAtt" in name else outputs[0],
    ), keras.tree.flatten(arguments)


def test_every_public_layer_has_a_case():
    public = {n for n in layers.__all__ if issubclass(getattr(layers, n), keras.layers.Layer)}
    assert public - {"Fusion"} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_layer_compiles_saves_and_trains_at_any_precision(name, tmp_path):
    keras.utils.set_random_seed(1)
    model, arrays = as_model(name)
    expected = np.asarray(model(arrays))
    assert expected.shape[1:] == model.output.shape[1:]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.jit_compile = True
    close(loaded.predict_on_batch(arrays), expected, 1e-3 if "Bilinear" in name else 2e-5)
    with precision("mixed_float16"):
        half = as_model(name)[0]
    half.set_weights(model.get_weights())
    close(np.asarray(half(arrays)).astype(expected.dtype), expected, 0.03)
    if model.trainable_weights:
        found = gradients(
            lambda: ops.sum(ops.square(model(arrays, training=True))),
            weights=model.trainable_weights,
        )
        assert all(np.isfinite(gradient).all() for gradient in found)
        assert any(gradient.any() for gradient in found)
