"""A graph in ONNX."""

import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from onnx import helper, numpy_helper

from keras_vqa.errors import InputError, listing
from keras_vqa.exporting.graphs import Graph, Tensors
from keras_vqa.exporting.matrices import is_matrix

with mock.patch.dict(os.environ):  # Importing it sets a variable.
    import tf2onnx

_OPSET = 18
_LOGGER = logging.getLogger("tf2onnx")


def convert(graph: Graph) -> onnx.ModelProto:
    """The graph with every axis open that it leaves open, and its constants folded."""
    # The converter copies its graph many times over, so the large weights pass by it as inputs.
    large = {
        f"weight_{number}": weight
        for number, weight in enumerate(graph.weights)
        if is_matrix(weight.shape)
    }
    specs = graph.specs() | {n: tf.TensorSpec(w.shape, w.dtype, n) for n, w in large.items()}

    def function(*tensors: Any) -> Tensors:
        given = dict(zip(specs, tensors, strict=True))
        with keras.StatelessScope([(weight, given[name]) for name, weight in large.items()]):
            return graph.function({name: given[name] for name in graph.inputs})

    model = _translated(
        tf.function(function, autograph=False).get_concrete_function(*specs.values())
    )
    kinds = {node.op_type for each in subgraphs(model.graph) for node in each.node}
    if unknown := sorted(kind for kind in kinds if not onnx.defs.has(kind)):
        raise InputError(
            f"ONNX lacks these operations of the model: {listing(unknown)}. Write them another "
            'way, or export with `format="saved-model"`.'
        )
    keep(model.graph.input, lambda value: value.name not in large)
    for value in model.graph.input:
        for dimension, axis in zip(
            value.type.tensor_type.shape.dim, graph.inputs[value.name][1], strict=True
        ):
            if isinstance(axis, str):
                dimension.dim_param = axis
    for name, weight in large.items():
        model.graph.initializer.append(numpy_helper.from_array(weight.numpy(), name))
    for each in subgraphs(model.graph):
        for place in reversed(range(len(each.node))):
            if each.node[place].op_type == "Identity":  # It was a TensorFlow list, with a shape.
                del each.node[place].input[1:]
            elif each.node[place].op_type == "Loop":
                _read_invariants_from_outside(each, place)
    model = _folded(model)
    keep(model.opset_import, lambda opset: not opset.domain)
    return model


def _translated(function: Any) -> onnx.ModelProto:
    """`tf2onnx.convert.from_function` without its optimisers, which take most of its time."""
    inputs, outputs = (
        [tensor.name for tensor in tensors if tensor.dtype != tf.resource]
        for tensors in (function.inputs, function.outputs)
    )
    names = tf2onnx.convert.tensor_names_from_structed(function, inputs, outputs)
    # It logs whole tracebacks of what it gets round. What it cannot is refused by name.
    with tf.device("cpu"), tf2onnx.logging.set_scope_level(logging.CRITICAL, _LOGGER):
        frozen = tf2onnx.tf_loader.from_function(function, inputs, outputs)
        with tf.Graph().as_default() as imported:
            tf.import_graph_def(frozen, name="")
            graph = tf2onnx.tfonnx.process_tf_graph(
                imported,
                continue_on_error=True,
                opset=_OPSET,
                custom_op_handlers={"Erfc": (_erfc, [])},
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=names,
            )
        # Keras's attention has its weights in einsums, which only as products can be quantised.
        has_einsum = any(node.type == "Einsum" for node in graph.get_nodes())
        optimizers = {"einsum": tf2onnx.optimizer.EinsumOptimizer} if has_einsum else {}
        return tf2onnx.optimizer.optimize_graph(graph, optimizers=optimizers).make_model("")


def subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from subgraphs(attribute.g)


def keep(entries: Any, is_wanted: Any) -> None:
    """Filter a repeated field in place, without copying what stays."""
    for at in reversed(range(len(entries))):
        if not is_wanted(entries[at]):
            del entries[at]


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """`erfc(x)` as `erf(-x) + 1`. In a GELU, in the very form that ONNX Runtime fuses."""

    def constant(kind: str, value: float) -> str:
        return graph.make_const(f"{name}/{kind}", np.array(value, "float32")).output[0]

    source, divisor = node.input[0], -1.0
    if (product := node.inputs[0]).type == "Mul":
        first, second = sorted(product.inputs, key=lambda factor: factor.is_const())
        if first.type == "Neg" and second.is_const() and second.is_scalar():
            source, divisor = first.input[0], 1 / second.get_tensor_value()
    negated = graph.make_node("Div", [source, constant("divisor", divisor)])
    node.type = "Add"
    graph.replace_inputs(
        node, [graph.make_node("Erf", negated.output).output[0], constant("one", 1)]
    )


def _read_invariants_from_outside(graph: onnx.GraphProto, place: int) -> None:
    """TensorFlow carries a weight round a loop as state, where nothing sees that it is constant."""
    loop, copies = graph.node[place], []
    body = helper.get_node_attr_value(loop, "body")
    copied = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    for at in reversed(range(2, len(body.input))):  # After the count and the condition.
        source = body.output[at - 1].name
        while source in copied:
            source = copied[source]
        if source != body.input[at].name:
            continue
        for node in (node for each in subgraphs(body) for node in each.node):
            node.input[:] = [loop.input[at] if x == source else x for x in node.input]
        copies.append(helper.make_node("Identity", [loop.input[at]], [loop.output[at - 2]]))
        del loop.input[at], loop.output[at - 2], body.input[at], body.output[at - 1]
    for copy in copies:
        graph.node.insert(place, copy)


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime's basic level writes only standard operations, for any processor."""
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_prepacking", "1")
        onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["MatMulAddFusion"],
        )
        return onnx.load(options.optimized_model_filepath)
