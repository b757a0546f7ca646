"""Data parallelism on two logical CPUs, and in two processes on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import python, tiny

SETTINGS = tiny("small") | {
    "encoder.depth": 1,
    "batch_size": 32,
    "siamese.output": 1,
    "optimizer.learning_rate": 1e-3,
    "validation_share": 0.01,
    "dropout.mode": "none",
}
SCRIPT = """
import json, os, sys
if os.environ["KERAS_BACKEND"] == "tensorflow":
    import tensorflow as tf
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras, keras_vqa, numpy as np
from keras_vqa.batches import assembly
from keras_vqa.layers import CoherentDropout
from keras_vqa.training.devices import Devices, open_devices

# One device gets the same batches as two, and on TensorFlow does without XLA as they do.
Devices.jit_compile = keras.backend.backend() == "jax"
Packer = assembly.Packer
assembly.Packer = lambda *arguments: Packer(*arguments[:-1], 2)
table, store, settings, *modes = sys.argv[1:]
for devices in modes:
    changes = json.loads(settings) | {"devices": devices}
    run = keras_vqa.train(table, features=store, out=devices, settings=changes)
print("writer" if run else "helper")

# Equal rows on two replicas: the gradient of their difference is zero only under equal masks.
devices = open_devices(keras_vqa.Settings().override({"devices": "all"}))
with devices.building():
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((64,)), CoherentDropout(0.5, seed=0), dense])
    model.compile("sgd", lambda y, z: y * z)
x, y = np.ones((2, 64), "float32"), np.array([[1.0], [-1.0]], "float32")
part = slice(devices.shard[0], None, devices.shard[1])
dataset = keras_vqa.batches.serving.serve(lambda _: (x[part], y[part]), 1)
with devices.fitting(model):
    model.fit(dataset, verbose=0, shuffle=False)
print(devices.replicas, np.count_nonzero(model.get_weights()[0]))
"""


def launch(shapes, folder, environment, *modes):
    arguments = shapes / "questions.csv", shapes / "features.h5", json.dumps(SETTINGS), *modes
    role, replicas, differing = python(
        "-c", SCRIPT, *arguments, environment=environment, cwd=folder
    ).stdout.split()[-3:]
    assert int(replicas) == 2
    assert 16 < int(differing) < 48
    return role


def assert_same_weights(first, second):
    a, b = (np.load(folder / "checkpoint.npz") for folder in (first, second))
    for name in set(a) - {"history"}:
        if a[name].dtype.kind == "f":
            np.testing.assert_allclose(a[name], b[name], atol=2e-4)
    ours, theirs = (json.loads(file["history"].item())[-1] for file in (a, b))
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-3)


@pytest.mark.slow
def test_mirrored_strategy_matches_one_device(shapes, tmp_path):
    launch(shapes, tmp_path, {"KERAS_BACKEND": "tensorflow"}, "one", "all")
    assert_same_weights(tmp_path / "one", tmp_path / "all")


@pytest.mark.slow
def test_jax_on_two_devices_and_on_two_hosts_matches_one_device(shapes, tmp_path):
    launch(shapes, tmp_path, {"KERAS_BACKEND": "jax", "JAX_NUM_CPU_DEVICES": "2"}, "one", "all")
    assert_same_weights(tmp_path / "one", tmp_path / "all")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (tmp_path / "hosts").mkdir()

    def host(number):
        environment = {
            "KERAS_BACKEND": "jax",
            "KERAS_DISTRIBUTION_JOB_ADDRESSES": address,
            "KERAS_DISTRIBUTION_NUM_PROCESSES": "2",
            "KERAS_DISTRIBUTION_PROCESS_ID": str(number),
        }
        return launch(shapes, tmp_path / "hosts", environment, "all")

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(host, range(2))) == ["writer", "helper"]
    assert_same_weights(tmp_path / "one", tmp_path / "hosts" / "all")
