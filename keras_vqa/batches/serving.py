"""Handing numbered batches to Keras, made in the background.

TensorFlow gets a `tf.data.Dataset`. JAX gets a `keras.utils.PyDataset`, which spares a copy of
each batch and keeps TensorFlow off its GPU.
"""

import atexit
import itertools
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from keras_vqa.allocator import release_unused_memory

_THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))  # More only wait for Python's lock.
_LONGEST_WAIT_AT_EXIT = 30  # Seconds.
_streams: weakref.WeakSet[Any] = weakref.WeakSet()  # The generators that tf.data is reading.


def _tidying[T](make: Callable[..., T]) -> Callable[..., T]:
    """Batches are made once a step, on any back end, so they mark the time to look at memory."""

    def made(*numbers: int) -> T:
        batch = make(*numbers)
        release_unused_memory()
        return batch

    return made


class _ReadAhead[T]:
    """`make(index)`, while threads make those that follow it, if they are asked for in order."""

    def __init__(self, make: Callable[[int], T], count: int | None) -> None:
        self._make, self._count = _tidying(make), count
        self._pool = ThreadPoolExecutor(_THREADS)
        self._begun: dict[int, Future[T]] = {}
        self._next = 0

    def __call__(self, index: int) -> T:
        stop = index + 1 + (_THREADS if index == self._next else 0)
        self._next = index + 1
        self._begun = {
            number: self._begun.get(number) or self._pool.submit(self._make, number)
            for number in range(index, stop if self._count is None else min(stop, self._count))
        }
        return self._begun.pop(index).result()


def serve(batch: Callable[[int], Any], count: int | None) -> Any:
    """A data set of `batch(0), batch(1), ...`, without end if `count` is None.

    Several threads may call `batch` at once. Only a last batch may differ in shape.
    """
    import keras

    if keras.backend.backend() == "tensorflow":
        numbers = itertools.count if count is None else lambda: range(count)
        samples = [batch(number) for number in {0, (count or 1) - 1}]
        return _tf_dataset(lambda: map(_tidying(batch), numbers()), count, samples)

    read = _ReadAhead(batch, count)

    class NumberedBatches(keras.utils.PyDataset):
        num_batches = count

        def __getitem__(self, index: int) -> Any:
            return read(index)

    # Keras would restart workers of its own at each epoch, from batch 0.
    return NumberedBatches(workers=1)


def serve_epochs(batch: Callable[[int, int], Any], count: int) -> Any:
    """A data set of `batch(0, epoch)` to `batch(count - 1, epoch)`. Each pass is the next epoch."""
    import keras

    epochs = itertools.count()
    if keras.backend.backend() == "tensorflow":
        return _tf_dataset(
            lambda: map(_tidying(batch), range(count), itertools.repeat(next(epochs))),
            count,
            samples=[batch(step, 0) for step in {0, count - 1}],
        )

    class Epochs(keras.utils.PyDataset):
        def __init__(self) -> None:
            super().__init__(workers=1)  # Keras's own workers mix one pass into the next.
            self.on_epoch_end()

        def __len__(self) -> int:
            return count

        def __getitem__(self, index: int) -> Any:
            return self._read(index)

        def __iter__(self) -> Iterator[Any]:
            read = self._read
            self.on_epoch_end()
            return map(read, range(count))

        def on_epoch_end(self) -> None:
            epoch = next(epochs)
            self._read = _ReadAhead(lambda step: batch(step, epoch), count)

    return Epochs()


def _tf_dataset(
    one_pass: Callable[[], Iterable[Any]], count: int | None, samples: list[Any]
) -> Any:
    import tensorflow as tf

    def open_stream() -> Iterator[Any]:
        stream = (batch for batch in one_pass())
        _streams.add(stream)
        return stream

    def spec(first: Any, last: Any) -> Any:
        shape = [a if a == b else None for a, b in zip(first.shape, last.shape, strict=True)]
        return tf.TensorSpec(shape, first.dtype)

    dataset = tf.data.Dataset.from_generator(
        open_stream, output_signature=tf.nest.map_structure(spec, samples[0], samples[-1])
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


def one_ahead[T](make: Callable[[int], T], count: int) -> Iterator[T]:
    """`make(0), make(1), ...`, each made in the background while those before it are used."""
    return map(make if count == 1 else _ReadAhead(make, count), range(count))
