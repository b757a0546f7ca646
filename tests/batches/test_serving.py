import keras
import numpy as np

from keras_vqa.batches.serving import one_ahead, serve, serve_epochs
from tests.support import python

UNFINISHED = """
import signal, time
import numpy as np
from keras_vqa.batches.serving import serve

def slow(index):
    time.sleep(0.3)
    return np.full(1, index)

def train():
    batches = iter(serve(slow, None))
    next(batches)
    signal.alarm(30)  # Ends a hang, with another exit code.
    raise ValueError("Stopped")

train()
"""


def test_an_error_ends_the_program_while_a_batch_is_being_made():
    result = python("-c", UNFINISHED, check=False)
    assert "ValueError: Stopped" in result.stderr
    assert result.returncode == 1


def losses(dataset, **options):
    """Each epoch's mean target, as `fit` sees it."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), "mae", jit_compile=False)
    return model.fit(dataset, verbose=0, **options).history["loss"]


def test_each_pass_is_the_next_epoch_and_the_last_batch_may_be_short():
    def batch(step, epoch):
        rows = np.ones((1 if step == 2 else 4, 1), "float32")
        return rows, rows * (epoch + 9 * (step == 2))

    dataset = serve_epochs(batch, 3)
    assert len(dataset) == 3
    assert [[float(y[0, 0]) for _, y in dataset] for _ in range(2)] == [[0, 0, 9], [1, 1, 10]]
    seen = losses(dataset, epochs=3, shuffle=False)
    np.testing.assert_allclose(seen, round(seen[0]) + np.arange(3), rtol=1e-6)


def test_an_endless_set_goes_on_from_one_epoch_to_the_next():
    dataset = serve(lambda index: (np.full((1, 1), index, "float32"),) * 2, None)
    assert losses(dataset, epochs=3, steps_per_epoch=3, shuffle=False) == [1, 4, 7]


def test_reading_ahead_makes_each_batch_once_and_keeps_their_order():
    made = []
    assert list(one_ahead(lambda index: made.append(index) or index, 20)) == list(range(20))
    assert sorted(made) == list(range(20))
