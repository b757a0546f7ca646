import keras
import numpy as np
import pytest
from keras import ops

from keras_vqa.layers import CoherentDropout
from tests.support import close, gradients, normal

ONES = np.ones((4, 256), "float32")


def draw(layer, inputs=ONES):
    return np.asarray(layer(inputs, training=True))


def test_layers_with_one_seed_share_a_mask_that_changes_each_step():
    first, second, other = (CoherentDropout(0.5, seed=seed) for seed in (3, 3, 4))
    left, right, later = draw(first), draw(second), draw(first)
    np.testing.assert_array_equal(left, right)
    assert 0.4 < (left != later).mean() < 0.6
    assert 0.4 < (left != draw(other)).mean() < 0.6
    np.testing.assert_array_equal(first(ONES), ONES)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_units_are_dropped_independently_at_the_rate(rate):
    values = draw(CoherentDropout(rate, seed=0), np.ones((2000, 2000), "float32"))
    close(np.unique(values), [0, 1 / (1 - rate)])
    dropped = values == 0
    assert abs(dropped.mean() - rate) < 0.002
    for samples in (dropped.T[:200], dropped[:200]):  # Between columns, and between rows.
        correlations = np.corrcoef(samples)[np.triu_indices(200, 1)] * np.sqrt(samples.shape[1])
        assert 0.95 < correlations.std() < 1.05
        assert np.abs(correlations).max() < 5.5


def test_a_shared_axis_repeats_the_mask():
    values = draw(CoherentDropout(0.5, seed=0, shared_axis=-2), np.ones((2, 3, 64), "float32"))
    assert (values == values[:, :1]).all()
    assert (values[0] != values[1]).any()


@pytest.mark.parametrize(
    ("form", "silent_share"), [("shared", 0.5), ("root", 0.5), ("apart", 0.25)]
)
def test_a_dropped_unit_gets_no_gradient_only_when_coherent(form, silent_share):
    """Eq. 5 against Eq. 3, for the weights of the units that feed two branches."""
    x, kernel, heads = normal(1, 5), normal(5, 2000) / 3, normal(2, 2000)
    seeds = (1, 2 if form == "apart" else 1)
    first, second = (CoherentDropout(0.5, seed=seed) for seed in seeds)
    masks = [draw(CoherentDropout(0.5, seed=seed), np.ones((1, 2000), "float32")) for seed in seeds]

    def loss(kernel):
        units = ops.tanh(ops.matmul(x, kernel))
        left = first(units, training=True)
        right = left if form == "root" else second(units, training=True)
        return ops.sum(left * heads[0] + right * heads[1])

    (gradient,) = gradients(loss, [kernel])
    slope = 1 - np.tanh(x @ kernel) ** 2
    close(gradient, x.T @ (slope * (masks[0] * heads[0] + masks[1] * heads[1])), 1e-4)
    silent = (gradient == 0).all(axis=0)
    assert abs(silent.mean() - silent_share) < 0.04
    assert silent[masks[0][0] == 0].all() == (form != "apart")


def test_sharing_survives_xla_and_loading_and_masks_are_not_replayed(tmp_path):
    inputs = keras.Input((256,))
    left, right = (CoherentDropout(0.5, seed=7)(inputs) for _ in range(2))
    weighted = keras.layers.Dense(1)(left)
    model = keras.Model(inputs, [ops.abs(left - right), weighted])

    def losses(model):
        model.compile(keras.optimizers.SGD(0.0), ["mae", "mae"], jit_compile=True)
        targets = [0 * ONES, ONES[:, :1]]
        steps = []
        for _ in range(3):
            model.reset_metrics()
            steps.append(sorted(map(float, model.train_on_batch(ONES, targets))))
        assert all(step[0] == 0 for step in steps)  # The branches never differ.
        return [step[-1] for step in steps]

    before = losses(model)
    model.save(tmp_path / "model.keras")
    after = losses(keras.saving.load_model(tmp_path / "model.keras", compile=False))
    assert len({*before, *after}) == 6
    assert after == losses(model)


def test_a_rate_of_one_is_refused():
    with pytest.raises(ValueError, match="rate=1"):
        CoherentDropout(1)
