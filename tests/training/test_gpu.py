"""What a GPU's owner relies on, as far as it can be checked without one."""

import os
import sys
from functools import cache

import keras
import pytest

import keras_vqa
from keras_vqa import layers
from keras_vqa.layers.fusions import suits_xla
from keras_vqa.models.building import precision
from keras_vqa.training import compile_for_training, devices
from tests.support import tiny_model

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
SETTINGS = keras_vqa.Settings()


@cache
def registered_kernels(operation):
    from tensorflow.python.framework import kernels  # It has no public view of its registry.

    found = kernels.get_registered_kernels_for_op(operation).kernel
    return [k for device in ("GPU", "DEFAULT") for k in found if k.device_type == device]


def gpu_kernel(node):
    """The kernel that TensorFlow would run `node` with on a GPU, if it has one."""

    def allows(constraint):
        given = node.attr[constraint.name]
        return set(given.list.type or [given.type]) - {0} <= set(
            constraint.allowed_values.list.type
        )

    suited = (
        k for k in registered_kernels(node.op) if not k.label and all(map(allows, k.constraint))
    )
    return next(suited, None)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="JAX compiles every step whole")
@pytest.mark.skipif(sys.platform != "linux", reason="only TensorFlow for Linux has GPU kernels")
@pytest.mark.parametrize(
    ("preset", "policy"),
    [
        ("bottom-up-enhanced", "mixed_float16"),
        ("bottom-up-relu", "mixed_bfloat16"),
        ("mcb", "mixed_bfloat16"),
        ("mutan", "mixed_bfloat16"),
        ("accurate", "mixed_bfloat16"),
        ("visual7w-conv-att-pos", "mixed_float16"),
    ],
)
def test_without_xla_only_indices_are_computed_on_the_host(shapes, preset, policy):
    import tensorflow as tf

    with precision(policy):
        model, batches = tiny_model(shapes, preset)
        trainer = compile_for_training(model, batches.settings, len(batches), jit_compile=False)
    trainer.optimizer.build(trainer.trainable_variables)
    batch = tf.nest.map_structure(tf.constant, batches.batch(0))
    step = tf.function(trainer.train_step, autograph=False).get_concrete_function(batch)
    graph = step.graph.as_graph_def(add_shapes=True)
    # The siamese step has every index twice.
    indices = 2 * sum(x.shape.num_elements() for x in batch[0].values() if x.dtype == tf.int32)

    in_loops = [node for function in graph.library.function for node in function.node_def]
    on_host = set()
    for node in (*graph.node, *in_loops):
        kernel = gpu_kernel(node)
        sizes = [
            tf.TensorShape(s).num_elements() or 0 for s in node.attr["_output_shapes"].list.shape
        ]
        if kernel is None:
            on_host.add(f"{node.op} has no kernel")
        elif {"y", "z", "output"} & set(kernel.host_memory_arg) and max(sizes, default=0) > indices:
            on_host.add(f"{node.op} makes {max(sizes)} values")
    assert on_host == set()


def test_xla_is_left_off_only_for_sketches_on_a_tensorflow_cpu(monkeypatch):
    def model_with(fusion):
        inputs = keras.Input((3, 4)), keras.Input((4,))
        return keras.Model(inputs, layers.TopDownAttention(fusion)(*inputs))

    sketching = model_with(layers.CompactBilinearFusion(8))
    monkeypatch.setattr(keras.distribution, "list_devices", lambda kind: [])
    assert suits_xla(model_with(layers.ConcatFusion(8)))
    assert suits_xla(sketching) != ON_TENSORFLOW
    monkeypatch.setattr(keras.distribution, "list_devices", lambda kind: [f"{kind}:0"])
    assert suits_xla(sketching)


@pytest.mark.parametrize(
    ("gpus", "changes", "expected"),
    [
        ([("H100", 9)], {}, "Device: H100, in mixed_bfloat16"),
        ([("T4", 7)], {}, "Device: T4, in mixed_float16"),
        ([("T4", 7)] * 2, {"precision": "float32"}, "`devices=all` uses them all), in float32"),
        ([("A100", 8), ("T4", 7)], {"devices": "all"}, "2 GPUs (A100), in mixed_float16"),
    ],
)
def test_the_device_and_its_precision_are_named(monkeypatch, gpus, changes, expected):
    monkeypatch.setattr(devices, "visible_gpus", lambda: [devices.Gpu(*gpu) for gpu in gpus])
    assert expected in devices.describe(SETTINGS.override(changes))


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for the driver is a shell script")
def test_a_card_that_is_not_used_is_reported_with_its_cure(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "visible_gpus", list)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    alone = devices.describe(SETTINGS)
    assert alone.startswith("Device: CPU, in float32")
    assert "not used" not in alone

    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA RTX 4090\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "NVIDIA RTX 4090 is not used" in devices.describe(SETTINGS)
    assert ("[and-cuda]" if ON_TENSORFLOW else "[cuda12]") in devices.describe(SETTINGS)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "CUDA_VISIBLE_DEVICES hides it" in devices.describe(SETTINGS)
