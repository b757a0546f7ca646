"""Handing numbered batches to Keras."""

import atexit
import importlib.util
import itertools
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from keras_vqa.allocator import release_unused_memory

T = TypeVar("T")

_LONGEST_WAIT_AT_EXIT = 30  # Seconds.
_streams: weakref.WeakSet[Any] = weakref.WeakSet()  # The generators that tf.data is reading.


def _tidying(make: Callable[[int], T]) -> Callable[[int], T]:
    """Batches are made once a step, on any back end, so they mark the time to look at memory."""

    def made(index: int) -> T:
        batch = make(index)
        release_unused_memory()
        return batch

    return made


def serve(batch: Callable[[int], Any], count: int | None) -> Any:
    """A data set of `batch(0), batch(1), ...`, without end if `count` is None."""
    import keras

    batch = _tidying(batch)
    if importlib.util.find_spec("tensorflow") is None:

        class NumberedBatches(keras.utils.PyDataset):
            num_batches = count

            def __getitem__(self, index: int) -> Any:
                return batch(index)

        # One worker: Keras restarts a pool of them at each epoch, from batch 0.
        return NumberedBatches(workers=1)

    import tensorflow as tf

    def open_stream() -> Iterator[Any]:
        stream = (batch(index) for index in (itertools.count() if count is None else range(count)))
        _streams.add(stream)
        return stream

    dataset = tf.data.Dataset.from_generator(
        open_stream,
        output_signature=tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), batch(0)),
    )
    cardinality = tf.data.INFINITE_CARDINALITY if count is None else count
    options = tf.data.Options()
    options.autotune.enabled = False  # Its sleeping thread holds up the end of `fit` for a minute.
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    return dataset.prefetch(2).with_options(options)


@atexit.register
def _let_prefetching_finish() -> None:
    """Python kills a thread that is making a batch at exit, and tf.data then waits for it for ever.

    With its buffer full, the thread stays out of Python. A tenth of a second's rest shows that.
    """
    began = last_busy = time.monotonic()
    while _streams and time.monotonic() < min(last_busy + 0.1, began + _LONGEST_WAIT_AT_EXIT):
        time.sleep(0.005)
        if any(stream.gi_running for stream in _streams):
            last_busy = time.monotonic()


def one_ahead(make: Callable[[int], T], count: int) -> Iterator[T]:
    """`make(0), make(1), ...`, each made in the background while the one before is used."""
    if count == 1:
        yield make(0)
        return
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(make, 0)
        for index in range(1, count + 1):
            ready = pending.result()
            if index < count:
                pending = pool.submit(_tidying(make), index)
            yield ready
