"""Writing an ONNX graph with some of its matrices in 8 bits, by standard operations alone."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from keras_vqa.exporting.graphs import Graph
from keras_vqa.exporting.matrices import Plan, Precision, entry_axis, in_8_bits, is_matrix
from keras_vqa.exporting.to_onnx import convert, keep, subgraphs

# Without VNNI, x86 adds two products in 16 bits, which larger weights would overflow.
_TOP_OF_PRODUCTS = 64


class OnnxGraph:
    """A `Converted` graph in ONNX."""

    def __init__(self, graph: Graph) -> None:
        self._model = convert(graph)
        self._values: dict[str, np.ndarray] = {}
        for each in subgraphs(self._model.graph):
            self._values |= {
                x.name: numpy_helper.to_array(x) for x in each.initializer if _is_matrix(x)
            }
            keep(each.initializer, lambda x: x.name not in self._values)
        self._model = onnx.load_from_string(self._model.SerializeToString())  # Frees the rest.
        uses = [
            (name, place == 1 and _is_plain_product(node))
            for each in subgraphs(self._model.graph)
            for node in each.node
            for place, name in enumerate(node.input)
            if name in self._values
        ]
        self.matrices = {name: self._values[name].shape for name, _ in uses}
        self.multiplied = self.matrices.keys() - {
            name for name, is_product in uses if not is_product
        }

    def write(self, path: Path, plan: Plan) -> None:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        constants: dict[str, Any] = {"last_axis": np.array([-1]), "tiny": np.float32(1e-20)}
        unpacking, multiplied = [], set()
        for name, values in self._values.items():
            precision = plan.get(name, Precision.FLOAT)
            if precision is Precision.FLOAT:
                constants[name] = values
                continue
            if precision is Precision.INT8 and name in self.multiplied:
                multiplied.add(name)
                whole, scales = in_8_bits(values, -1, _TOP_OF_PRODUCTS)
                if whole.size == math.prod(whole.shape[-2:]):  # Only a 2-D one is packed ahead.
                    whole = whole.reshape(whole.shape[-2:])
                    scales = scales.ravel() if values.ndim == 2 else scales
            else:
                axis = -1 if name in self.multiplied else entry_axis(values.shape)
                whole, scales = in_8_bits(values, axis)
                unpacking += _unpacked(name)
            constants |= {f"{name}/int8": whole, f"{name}/scales": scales}
        for each in reversed(list(subgraphs(model.graph))):  # A body before the loop that holds it.
            _replace_products(each, multiplied)
        for node in reversed(unpacking):
            model.graph.node.insert(0, node)
        for name, values in constants.items():
            if multiplied or name not in ("last_axis", "tiny"):
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        path.write_bytes(model.SerializeToString())


def _is_matrix(tensor: TensorProto) -> bool:
    return is_matrix(tensor.dims) and tensor.data_type == TensorProto.FLOAT


def _is_plain_product(node: onnx.NodeProto) -> bool:
    usual = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
    return node.op_type in ("MatMul", "Gemm") and all(
        helper.get_attribute_value(each) == usual[each.name] for each in node.attribute
    )


def _unpacked(name: str) -> list[onnx.NodeProto]:
    """A runtime does this once, as it loads the graph."""
    return [
        helper.make_node("Cast", [f"{name}/int8"], [f"{name}/float"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{name}/float", f"{name}/scales"], [name]),
    ]


def _replace_products(graph: onnx.GraphProto, matrices: set[str]) -> None:
    for place in reversed(range(len(graph.node))):
        if matrices.intersection(graph.node[place].input):
            steps = _integer_product(graph.node[place])
            del graph.node[place]
            for step in reversed(steps):
                graph.node.insert(place, step)


def _integer_product(product: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Each row is first divided by its own peak.

    ONNX gives a whole tensor one scale, and a transformer has a few rows so much larger than the
    rest that these would keep only a bit or two.
    """
    (rows, matrix, *bias), (result,) = product.input, product.output
    steps: list[onnx.NodeProto] = []

    def step(kind: str, *inputs: str, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"{result}/{len(steps)}.{at}" for at in range(outputs)]
        steps.append(helper.make_node(kind, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    lowest = step("Neg", step("ReduceMin", rows, "last_axis"))
    peaks = step("Max", step("ReduceMax", rows, "last_axis"), lowest, "tiny")
    level = step("Mul", rows, step("Reciprocal", peaks))
    whole, scale, zero = step("DynamicQuantizeLinear", level, outputs=3)
    sums = step("Cast", step("MatMulInteger", whole, f"{matrix}/int8", zero), to=TensorProto.FLOAT)
    scaled = step("Mul", step("Mul", sums, step("Mul", scale, f"{matrix}/scales")), peaks)
    if bias:
        step("Add", scaled, *bias)
    steps[-1].output[0] = result
    return steps
