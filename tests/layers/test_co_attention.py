import numpy as np

from keras_vqa.layers import ParallelCoAttention, PartOfSpeechLayer
from tests.support import close, normal, randomize, softmax

REGIONS, WORDS = normal(2, 4, 7), normal(2, 3, 5)
REGION_MASK = np.array([[1, 1, 1, 1], [1, 1, 0, 0]], bool)
WORD_MASK = np.array([[1, 1, 0], [1, 1, 1]], bool)
# The same two questions in one pack, the second first, beside an empty slot.
LANE = np.concatenate([WORDS[1], WORDS[0]])[None, None]
OWNERS, IMAGE_INDEX = np.array([[[1, 1, 1, 0, 0, -1]]], "int32"), np.array([[0, 1, -1]], "int32")


def paper(layer, v, q):
    """Section 3.3, in its own column convention."""
    w_c, w_v, w_q, w_hv, w_hq = layer.get_weights()
    v, q = v.T, q.T
    c = np.tanh(q.T @ w_c @ v)
    h_v, h_q = np.tanh(w_v.T @ v + (w_q.T @ q) @ c), np.tanh(w_q.T @ q + (w_v.T @ v) @ c.T)
    a_v, a_q = softmax(w_hv.T @ h_v)[0], softmax(w_hq.T @ h_q)[0]
    return v @ a_v, q @ a_q, a_v, a_q


def test_co_attention_follows_the_equations_plain_and_packed():
    layer = ParallelCoAttention(6, attention_penalty=0.3)
    layer(REGIONS, WORDS)
    randomize(layer)
    expected = [paper(layer, REGIONS[b][REGION_MASK[b]], WORDS[b][WORD_MASK[b]]) for b in range(2)]
    penalty = 0.3 * np.mean([np.sum(each[2] ** 2) for each in expected])
    plain = [np.asarray(x) for x in layer(REGIONS, WORDS, REGION_MASK, WORD_MASK)]
    close(layer.losses, [penalty])
    for b, wanted in enumerate(expected):
        for found, values in zip(plain, wanted, strict=True):
            close(found[b], np.pad(values, (0, found.shape[1] - len(values))))
    packed = layer(REGIONS[None], LANE, REGION_MASK[None], None, IMAGE_INDEX, OWNERS)
    close(layer.losses, [penalty])
    for found, wanted in zip(packed[:3], plain, strict=False):
        close(found[0, :2], wanted)
    close(packed[3][0, 0], np.concatenate([plain[3][1], plain[3][0]]))


def test_part_of_speech_is_the_mean_cube_over_real_words():
    layer, tags = (
        PartOfSpeechLayer(4, num_tags=6, tag_width=3),
        np.array([[2, 5, 0], [1, 1, 3]], "int32"),
    )
    layer(WORDS, tags)
    randomize(layer)
    table, kernel, bias = layer.get_weights()
    cubes = (np.concatenate([WORDS, table[tags]], axis=-1) @ kernel + bias) ** 3
    expected = [cubes[0, :2].mean(axis=0), cubes[1].mean(axis=0)]
    close(layer(WORDS, tags), expected)
    lane_tags = np.concatenate([tags[1], tags[0]])[None, None]
    close(layer(LANE, lane_tags, IMAGE_INDEX, OWNERS)[0, :2], expected)


def test_cubes_that_overflow_float16_stay_finite():
    layer = PartOfSpeechLayer(1, num_tags=2, tag_width=1, dtype="mixed_float16")
    words, tags = (
        np.array([[[50.0], [-50.0], [3.0]], [[90.0]] * 3], "float32"),
        np.ones((2, 3), "int32"),
    )
    layer(words, tags)
    layer.set_weights([np.zeros((2, 1)), np.ones((2, 1)), np.zeros(1)])
    close(np.asarray(layer(words, tags), "float32"), [[9], [1000]], 0.01)
