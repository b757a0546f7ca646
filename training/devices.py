"""Precision and data parallelism, on each back end's own engine."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import keras

from keras_vqa.batches import Batches
from keras_vqa.layers import CoherentDropout
from keras_vqa.settings import Settings


def precision_policy(settings: Settings) -> str:
    """`auto` is float32 on a CPU; on a GPU, bfloat16 where it has that, else float16."""
    if settings.precision != "auto":
        return settings.precision
    if keras.backend.backend() == "jax":
        import jax

        found = [float(d.compute_capability) for d in jax.local_devices() if d.platform == "gpu"]
    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        details = map(
            tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")
        )
        found = [gpu.get("compute_capability", (0,))[0] for gpu in details]
    else:
        found = []
    return "float32" if not found else "mixed_bfloat16" if min(found) >= 8 else "mixed_float16"


class Devices:
    """One device. The subclasses split each batch over several."""

    replicas = 1
    shard = (0, 1)  # This process, and the number of processes.
    jit_compile = True

    @property
    def is_first(self) -> bool:
        """Whether this is the one process that writes the run folder."""
        return self.shard[0] == 0

    def building(self) -> AbstractContextManager[Any]:
        """A scope for building the model that all replicas share."""
        return nullcontext()

    def fitting(self, model: keras.Model) -> AbstractContextManager[Any]:
        """A scope for fitting it, in which replicas draw different dropout masks."""
        return nullcontext()

    def feed(self, batches: Batches, initial_epoch: int) -> Any:
        """This process's share of the batches."""
        return batches.dataset(initial_epoch, self.shard)

    def local(self) -> AbstractContextManager[Any]:
        """A scope, inside `fitting`, for work that this process does alone."""
        return nullcontext()


class _Mirrored(Devices):
    jit_compile = False  # Keras does not combine XLA with a strategy.

    def __init__(self) -> None:
        import tensorflow as tf

        found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        self._strategy = tf.distribute.MirroredStrategy([device.name for device in found])
        self.replicas = len(found)

    def building(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def feed(self, batches: Batches, initial_epoch: int) -> Any:
        def without_bools(tensor: Any) -> Any:
            return keras.ops.cast(tensor, "int32") if tensor.dtype.is_bool else tensor

        # Keras averages the first batch over the replicas. The model casts its masks back.
        dataset = super().feed(batches, initial_epoch)
        return dataset.map(lambda *batch: keras.tree.map_structure(without_bools, batch))

    def fitting(self, model: keras.Model) -> AbstractContextManager[Any]:
        for layer in model._flatten_layers():
            if isinstance(layer, CoherentDropout):
                copies = self._strategy.experimental_local_results(layer.seed_generator.state.value)
                for replica, copy in enumerate(copies):
                    copy.assign(copies[0].numpy() ^ [replica << 20, 0])
        return nullcontext()  # A compiled model enters its strategy by itself.


class _DataParallel(Devices):
    """JAX draws one mask for the whole batch, so its replicas differ already."""

    def __init__(self) -> None:
        import jax

        self._distribution = keras.distribution.DataParallel(auto_shard_dataset=False)
        self.replicas, self.shard = jax.device_count(), (jax.process_index(), jax.process_count())

    def building(self) -> AbstractContextManager[Any]:
        return self._distribution.scope()

    def fitting(self, model: keras.Model) -> AbstractContextManager[Any]:
        return self._distribution.scope()

    @contextmanager
    def local(self) -> Iterator[None]:
        before = keras.distribution.distribution()
        keras.distribution.set_distribution(None)
        try:
            yield
        finally:
            keras.distribution.set_distribution(before)


@cache
def join_hosts() -> None:
    """Join the other hosts, if the environment names any. This must precede all work on JAX."""
    if keras.backend.backend() == "jax" and "KERAS_DISTRIBUTION_JOB_ADDRESSES" in os.environ:
        keras.distribution.initialize()


def open_devices(settings: Settings) -> Devices:
    if settings.devices == "one":
        return Devices()
    return _all_devices()


@cache  # The collectives of two strategies in one process collide.
def _all_devices() -> Devices:
    join_hosts()
    return _DataParallel() if keras.backend.backend() == "jax" else _Mirrored()
