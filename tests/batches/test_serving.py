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
