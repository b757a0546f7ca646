import keras
import numpy as np
import pytest
from keras import ops

from keras_vqa.layers import CoherentDropout, MultiPathEncoder, ResidualGRUStack
from tests.support import close, gradients, normal, randomize

WORDS = normal(3, 5, 6)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 0, 1, 0]], bool)
LAST = np.array([4, 1, 3])


def keras_layer(level, path):
    """Keras's own GRU or LSTM, with one path's weights."""
    kernel, recurrent, bias, recurrent_bias = (w[path] for w in level.get_weights())
    is_gru = level.cell == "gru"
    layer = (keras.layers.GRU if is_gru else keras.layers.LSTM)(level.units, return_sequences=True)
    layer.build((None, None, len(kernel)))
    biases = np.concatenate([bias, recurrent_bias])
    layer.set_weights([kernel, recurrent, biases if is_gru else biases.sum(axis=0)])
    return layer


def literal(encoder, words, mask_for=lambda site, x, path: x):
    """Figs. 4 and 5, one path and one layer at a time."""
    outputs = []
    for path in range(encoder.num_paths):
        x = np.split(words, encoder.num_paths, -1)[path] if encoder.split_inputs else words
        for depth, level in enumerate(encoder.levels):
            sites = (2 * depth, 2 * depth + 1) if encoder.structure == "srgd" else (depth, depth)
            read, shortcut = (mask_for(site, x, path) for site in sites)
            has_shortcut = encoder.structure != "ssg" and (depth or encoder.first_shortcut)
            if shortcut.shape[-1] != encoder.units and has_shortcut:
                shortcut = shortcut @ encoder.shortcut_kernel.numpy()[path]
            x = np.asarray(keras_layer(level, path)(read, mask=ops.convert_to_tensor(MASK)))
            x = x + shortcut if has_shortcut else x
        outputs.append(x[np.arange(3), LAST])
    return np.concatenate(outputs, axis=-1)


def built(encoder):
    encoder.build(WORDS.shape)
    randomize(encoder)
    return encoder


@pytest.mark.parametrize(
    "make",
    [
        lambda: ResidualGRUStack(4, 2, "ssg"),
        lambda: ResidualGRUStack(6, 3, "srg"),
        lambda: ResidualGRUStack(4, 2, "srgd", cell="lstm"),
        lambda: MultiPathEncoder(4, 2, 3),
        lambda: MultiPathEncoder(4, 2, 2, first_shortcut=False),
        lambda: MultiPathEncoder(3, 2, 2, cell="lstm", split_inputs=True),
    ],
)
def test_matches_keras_cells(make):
    encoder = built(make())
    close(encoder(WORDS, mask=MASK), literal(encoder, WORDS))


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_memory_bias_lets_the_first_word_reach_the_last_state(cell):
    words = np.zeros((2, 12, 6), "float32")
    words[1, 0] = 1
    effects = []
    for bias in (0, 2):
        keras.utils.set_random_seed(0)
        states = np.asarray(ResidualGRUStack(32, 1, "ssg", cell=cell, memory_bias=bias)(words))
        effects.append(np.linalg.norm(states[0] - states[1]))
    assert effects[1] > 5 * effects[0]


@pytest.mark.parametrize("structure", ["srgd", "srgcd"])
def test_masks_sit_where_figure_4_puts_them(structure):
    encoder = built(MultiPathEncoder(4, 2, 2, structure, seed=5))

    def mask_for(site, x, path):
        paths = 1 if (structure, site) == ("srgcd", 0) else 2  # Shared words get one mask.
        ones = np.ones((paths, 5, 3, x.shape[-1]), "float32")
        mask = np.asarray(CoherentDropout(0.5, encoder.dropouts[site].seed)(ones, training=True))
        return x * mask[path % paths].swapaxes(0, 1)

    close(encoder(WORDS, mask=MASK, training=True), literal(encoder, WORDS, mask_for), 1e-4)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_written_out_gradient_equals_keras(cell):
    encoder, probe = built(ResidualGRUStack(4, 1, "ssg", cell=cell)), normal(3, 4)
    twin = keras_layer(encoder.levels[0], 0)
    twin.return_sequences = False
    mask = ops.convert_to_tensor(MASK)
    ours, theirs = (
        gradients(lambda x, f=f: ops.sum(f(x, mask=mask) * probe), [WORDS], f.trainable_weights)
        for f in (encoder, twin)
    )
    for found, expected in zip(ours[:3], theirs, strict=False):
        close(found.reshape(expected.shape), expected, 1e-4)
    close(np.concatenate(ours[3:])[:, 0], np.broadcast_to(theirs[3], (2, ours[3].size)), 1e-4)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_questions_end_to_end_equal_questions_apart(cell):
    encoder = built(MultiPathEncoder(4, 2, 2, cell=cell, return_sequences=True))
    starts, probe = np.tile(np.arange(5) == 0, (1, 3)), normal(3, 5, 8)

    def packed(words):
        return ops.reshape(encoder(ops.reshape(words, (1, 15, 6)), resets=starts), (3, 5, 8))

    close(packed(WORDS), encoder(WORDS))
    ours, theirs = (
        gradients(lambda x, f=f: ops.sum(f(x) * probe), [WORDS], encoder.trainable_weights)
        for f in (packed, encoder)
    )
    for found, expected in zip(ours, theirs, strict=True):
        close(found, expected, 1e-4)


def test_padding_under_an_embedding_mask_changes_nothing():
    model = keras.Sequential(
        [keras.layers.Embedding(9, 6, mask_zero=True), MultiPathEncoder(4, 2, 2)]
    )
    expected = model(np.array([[3, 4, 5]]))
    close(model(np.array([[3, 4, 5, 0, 0, 0], [0, 0, 0, 3, 4, 5]])), np.tile(expected, (2, 1)))
    assert not np.allclose(model(np.array([[3, 4, 5, 1]])), expected)


def test_paths_start_different():
    first, second = np.split(np.asarray(MultiPathEncoder(4, 1, 2, "ssg")(WORDS)), 2, axis=-1)
    assert not np.allclose(first, second, atol=1e-3)


@pytest.mark.parametrize("jit", [False, True])
def test_batches_may_differ_in_size_and_length(jit):
    model = keras.Sequential([keras.Input((None, 6)), ResidualGRUStack(4, 1, dropout=0.0)])
    model.compile("sgd", "mse", jit_compile=jit)
    for words in (WORDS, WORDS[:2, :3]):
        expected = np.mean(np.square(model(words)))
        model.reset_metrics()
        close(model.train_on_batch(words, np.zeros((len(words), 4), "float32")), expected)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_tree_of_words_equals_its_branches_apart(cell):
    encoder = built(MultiPathEncoder(4, 2, 2, cell=cell, return_sequences=True))
    # Two lanes of four steps. Slots 0 and 5 open three questions, which end at 2, 3 and 7.
    previous = np.tile([[-1, -1, 5, 5], [-1, 0, -1, 0]], (2, 1, 1)).astype("int32")
    branches, probe = ([0, 5, 2], [0, 5, 3], [0, 7]), normal(2, 3, 8)

    def tree(words):
        states = encoder(ops.reshape(words, (2, 2, 4, 6)), previous=previous, closing_steps=2)
        return ops.take(ops.reshape(states, (2, 8, 8)), [2, 3, 7], axis=1)

    def apart(words):
        return ops.stack([encoder(ops.take(words, b, axis=1))[:, -1] for b in branches], axis=1)

    words = normal(2, 8, 6)
    close(tree(words), apart(words))
    ours, theirs = (
        gradients(lambda x, f=f: ops.sum(f(x) * probe), [words], encoder.trainable_weights)
        for f in (tree, apart)
    )
    for found, expected in zip(ours, theirs, strict=True):
        close(found, expected, 1e-4)
