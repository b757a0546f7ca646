import numpy as np
import pytest

from keras_vqa import layers
from tests.support import close, normal, randomize, sigmoid, softmax

VISION, QUESTION, REGIONS = normal(2, 7), normal(2, 5), normal(2, 3, 7)


def built(layer, *arguments):
    layer(*arguments)
    randomize(layer)
    return layer


def gated(x, kernel, bias, gate_kernel, gate_bias):
    return np.tanh(x @ kernel + bias) * sigmoid(x @ gate_kernel + gate_bias)


def test_gated_tanh():
    layer = built(layers.GatedTanh(4), VISION)
    close(layer(VISION), gated(VISION, *layer.get_weights()))


def test_weight_norm_has_one_gain_for_the_matrix():
    layer = built(layers.WeightNormDense(4), VISION)
    kernel, bias, gain = layer.get_weights()
    close(layer(VISION), VISION @ (gain * kernel / np.linalg.norm(kernel)) + bias)


def test_concat_fusion_equals_the_literal_concatenation():
    layer = built(layers.ConcatFusion(4), REGIONS, QUESTION)
    pairs = zip(layer.vision_side.get_weights(), layer.question_side.get_weights(), strict=True)
    weights = [np.concatenate(pair) if pair[0].ndim == 2 else sum(pair) for pair in pairs]
    joined = np.concatenate([REGIONS, np.repeat(QUESTION[:, None], 3, axis=1)], axis=-1)
    close(layer(REGIONS, QUESTION), gated(joined, *weights))


def test_product_fusions():
    layer = built(layers.GatedProductFusion(4), VISION, QUESTION)
    weights = layer.get_weights()
    close(layer(VISION, QUESTION), gated(VISION, *weights[:4]) * gated(QUESTION, *weights[4:]))
    layer = built(layers.ReluProductFusion(16), VISION, QUESTION)
    sides = [
        np.maximum(0, x @ kernel * gain / np.linalg.norm(kernel) + bias)
        for x, (kernel, bias, gain) in (
            (VISION, layer.get_weights()[:3]),
            (QUESTION, layer.get_weights()[3:]),
        )
    ]
    close(layer(VISION, QUESTION), sides[0] * sides[1])


@pytest.mark.parametrize("size", [16, 11])
def test_mcb_equals_the_sketch_of_the_outer_product(size):
    layer = layers.CompactBilinearFusion(size, normalize=False)
    found = layer(VISION, QUESTION)
    h1, s1, h2, s2 = layer.get_weights()
    assert set(np.concatenate([s1, s2])) <= {-1, 1}
    assert len(set(h1)) > 2
    expected = np.zeros((2, size))
    for i, j in np.ndindex(7, 5):
        expected[:, int(h1[i] + h2[j]) % size] += s1[i] * s2[j] * VISION[:, i] * QUESTION[:, j]
    close(found, expected)
    layer.normalize = True
    root = np.sign(expected) * np.sqrt(np.abs(expected))
    close(layer(VISION, QUESTION), root / np.linalg.norm(root, axis=1, keepdims=True), 1e-3)


def test_mutan_equals_the_explicit_tucker_core():
    layer = built(layers.MutanFusion(4, rank=3), VISION, QUESTION)
    u, c, v, e = layer.get_weights()
    core = np.einsum(
        "irk,jrk->ijk", np.vstack([u, c]).reshape(8, 3, 4), np.vstack([v, e]).reshape(6, 3, 4)
    )
    vision, question = (np.c_[x, np.ones(2)] for x in (VISION, QUESTION))
    close(layer(VISION, QUESTION), np.einsum("bi,bj,ijk->bk", vision, question, core))


def test_attention_averages_real_regions_for_each_glimpse():
    layer = built(layers.TopDownAttention(layers.ConcatFusion(4), glimpses=2), REGIONS, QUESTION)
    mask = np.array([[True, True, True], [True, True, False]])
    attended, weights = layer(REGIONS, QUESTION, mask)
    scores = np.asarray(layer.fusion(REGIONS, QUESTION)) @ layer.scorer.kernel.numpy()
    expected = softmax(np.where(mask[..., None], scores, -np.inf), axis=1)
    close(weights, expected)
    close(attended, np.einsum("brg,brv->bgv", expected, REGIONS).reshape(2, 14))


class SumFusion(layers.ReluProductFusion):
    def combine(self, vision, question):
        return vision + question


@pytest.mark.parametrize(
    ("fusion", "options"),
    [
        (layers.ConcatFusion, {}),
        (layers.ReluProductFusion, {"weight_norm": True}),
        (layers.MutanFusion, {}),
        (layers.MutanFusion, {"hidden_units": 4}),
        (layers.CompactBilinearFusion, {}),
        (SumFusion, {}),
    ],
)
def test_questions_that_share_an_image_get_what_they_get_alone(fusion, options):
    questions, index = normal(4, 5), np.array([1, 0, 1, -1], "int32")
    layer = built(layers.TopDownAttention(fusion(6), glimpses=2, **options), REGIONS, QUESTION)
    mask = np.array([[True, False, False], [True, True, True]])
    packed = layer(REGIONS[None], questions[None], mask[None], index[None])
    alone = layer(REGIONS[index[:3]], questions[:3], mask[index[:3]])
    for found, expected in zip(packed, alone, strict=True):
        close(found[0, :3], expected, 1e-3)
        assert not np.asarray(found[0, 3]).any()


def test_candidate_dense_equals_the_literal_concatenation():
    candidates = normal(2, 4, 3)
    layer = built(layers.CandidateDense(6, "relu"), [candidates, VISION, QUESTION])
    *kernels, bias = layer.get_weights()
    copies = [np.repeat(x[:, None], 4, axis=1) for x in (VISION, QUESTION)]
    expected = np.concatenate([candidates, *copies], axis=-1) @ np.concatenate(kernels) + bias
    close(layer([candidates, VISION, QUESTION]), np.maximum(0, expected))


def test_standardize_takes_the_statistics_of_its_sample():
    layer, rows = layers.Standardize(), np.array([[1, 5], [5, 5]], "float32")
    close(layer(rows), rows)
    layer.adapt(rows)
    close(layer(np.array([[7, 6]], "float32")), [[4 / np.sqrt(4.02), 1 / np.sqrt(0.02)]])


@pytest.mark.parametrize(
    ("how", "expected"), [("last", [2, 6]), ("mean", [2, 4]), ("sum", [2, 4 * 3**0.5])]
)
def test_words_are_pooled_by_question(how, expected):
    words, owners = np.array([1, 5, 6, 2, 9], "float32"), np.array([[[1, 1, 1, 0, -1]]], "int32")
    pooled = layers.PoolWords(how)(
        words.reshape(1, 1, 5, 1), owners, np.array([[0, 0, -1]], "int32")
    )
    close(pooled[0, :, 0], [*expected, 0])
