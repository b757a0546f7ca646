"""Precision and data parallelism, on each back end's own engine."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import keras

from keras_vqa.batches import Batches
from keras_vqa.settings import Settings


class _BackEnd(NamedTuple):
    name: str
    cuda_requirement: str


_BACK_ENDS = {
    "tensorflow": _BackEnd("TensorFlow", "tensorflow[and-cuda]"),
    "jax": _BackEnd("JAX", "jax[cuda12]"),
}


class Gpu(NamedTuple):
    name: str
    compute_capability: int  # The major number; 0 where a card has none.


def visible_gpus() -> list[Gpu]:
    """The GPUs that the back end can use in this process."""
    if keras.backend.backend() == "jax":
        import jax

        found = [device for device in jax.local_devices() if device.platform == "gpu"]
        majors = [str(device.compute_capability).partition(".")[0] for device in found]
        return [
            Gpu(device.device_kind, int(major) if major.isdigit() else 0)
            for device, major in zip(found, majors, strict=True)
        ]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [Gpu(d.get("device_name", "GPU"), d.get("compute_capability", (0,))[0]) for d in details]


def precision_policy(settings: Settings) -> str:
    """`auto` is float32 on a CPU; on a GPU, bfloat16 where it has that, else float16."""
    if settings.precision != "auto":
        return settings.precision
    if not (gpus := visible_gpus()):
        return "float32"
    has_bfloat16 = all(gpu.compute_capability >= 8 for gpu in gpus)
    return "mixed_bfloat16" if has_bfloat16 else "mixed_float16"


def describe(settings: Settings) -> str:
    """Where and at what precision training will run, and why an NVIDIA card is left unused."""
    gpus, back_end = visible_gpus(), _BACK_ENDS[keras.backend.backend()]
    device = gpus[0].name if gpus else "CPU"
    if len(gpus) > 1 and settings.devices == "all":
        device = f"{len(gpus)} GPUs ({device})"
    elif len(gpus) > 1:
        device += f" (1 of {len(gpus)} GPUs; the setting `devices=all` uses them all)"
    line = f"Device: {device}, in {precision_policy(settings)}, with {back_end.name}"
    if gpus or not (card := _installed_nvidia_card()):
        return line
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        cause = "CUDA_VISIBLE_DEVICES hides it"
    elif sys.platform == "win32":
        cause = f"on Windows, {back_end.name} reaches a GPU only inside WSL2"
    else:
        cause = (
            f"{back_end.name} cannot reach it. Install its CUDA libraries with "
            f'`pip install "{back_end.cuda_requirement}"`; if they are there, update the driver'
        )
    return f"{line}\nThis machine's {card} is not used: {cause}."


def _installed_nvidia_card() -> str | None:
    """Asks the driver, which knows of a card whether or not CUDA's libraries are installed."""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return names.partition("\n")[0].strip()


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
        weights = set(map(id, model.weights))
        for seed in (variable for variable in model.variables if id(variable) not in weights):
            copies = self._strategy.experimental_local_results(seed.value)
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
    """The devices that `settings.devices` asks for."""
    if settings.devices == "one":
        return Devices()
    return _all_devices()


@cache  # The collectives of two strategies in one process collide.
def _all_devices() -> Devices:
    join_hosts()
    return _DataParallel() if keras.backend.backend() == "jax" else _Mirrored()
