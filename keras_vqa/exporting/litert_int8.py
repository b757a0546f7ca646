"""Writing a LiteRT model with some of its matrices in 8 bits."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from keras_vqa.exporting.graphs import Graph
from keras_vqa.exporting.matrices import Plan, Precision, entry_axis, in_8_bits, is_matrix
from keras_vqa.exporting.to_litert import convert

_OPERATIONS = schema.BuiltinOperator
# The first version of each operation that takes a scale for each row of its weights.
_PRODUCTS = {_OPERATIONS.FULLY_CONNECTED: 12, _OPERATIONS.CONV_2D: 6}
_DEQUANTIZE_VERSION = 5


class LiteRtGraph:
    """A `Converted` graph in LiteRT. A matrix is named by its buffer, which signatures share."""

    def __init__(self, graph: Graph) -> None:
        self._content = convert(graph)
        model = self._read()
        self.matrices: dict[str, tuple[int, ...]] = {}
        used_otherwise, shapes_differ = set(), set()
        for name, tensor, is_product in _uses_of_matrices(model):
            shape = tuple(tensor.shape.tolist())
            if self.matrices.setdefault(name, shape) != shape:
                shapes_differ.add(name)
            if not is_product:
                used_otherwise.add(name)
        for name in shapes_differ:  # One set of scales would not suit them all.
            del self.matrices[name]
        self.multiplied = self.matrices.keys() - used_otherwise

    def write(self, path: Path, plan: Plan) -> None:
        model = self._read()
        for name, precision in plan.items():
            if precision is not Precision.FLOAT:
                self._quantize(model, name, precision is Precision.INT8 and name in self.multiplied)
        model.buffers = [_AlignedBuffer(buffer.data) for buffer in model.buffers]
        size = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
        builder = flatbuffers.Builder(size + 2**22)
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())

    def _read(self) -> Any:
        return schema.ModelT.InitFromPackedBuf(self._content)

    def _quantize(self, model: Any, name: str, is_multiplied: bool) -> None:
        shape, buffer = self.matrices[name], model.buffers[int(name)]
        axis = 0 if name in self.multiplied else entry_axis(shape)
        whole, scales = in_8_bits(buffer.data.view("float32").reshape(shape), axis)
        buffer.data = whole.ravel().view("uint8")
        scaling = schema.QuantizationParametersT()
        scaling.scale, scaling.zeroPoint = scales.ravel().tolist(), [0] * scales.size
        scaling.quantizedDimension = axis
        for graph in model.subgraphs:
            for number, tensor in enumerate(list(graph.tensors)):
                if tensor.buffer == int(name):
                    packed = tensor if is_multiplied else _unpacked_from(model, graph, number)
                    packed.type, packed.quantization = schema.TensorType.INT8, scaling
        for code in model.operatorCodes if is_multiplied else ():
            code.version = max(code.version, _PRODUCTS.get(code.builtinCode, 1))


class _AlignedBuffer(schema.BufferT):
    """LiteRT maps aligned weights from the file, and copies others with a warning."""

    def Pack(self, builder: Any) -> int:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


def _uses_of_matrices(model: Any) -> Iterator[tuple[str, Any, bool]]:
    """A buffer's name, its tensor, and whether that is the weights of a product."""
    for graph in model.subgraphs:
        for operator in graph.operators or ():
            kind = model.operatorCodes[operator.opcodeIndex].builtinCode
            for place, number in enumerate(operator.inputs):
                tensor = graph.tensors[number]
                is_constant = number >= 0 and model.buffers[tensor.buffer].data is not None
                if (
                    is_constant
                    and tensor.type == schema.TensorType.FLOAT32
                    and is_matrix(tensor.shape)
                ):
                    yield str(tensor.buffer), tensor, place == 1 and kind in _PRODUCTS


def _unpacked_from(model: Any, graph: Any, number: int) -> Any:
    """Make a constant the result of dequantising a new tensor, which is returned."""
    codes = [code.builtinCode for code in model.operatorCodes]
    if _OPERATIONS.DEQUANTIZE not in codes:
        code = schema.OperatorCodeT()
        code.builtinCode = code.deprecatedBuiltinCode = _OPERATIONS.DEQUANTIZE
        code.version = _DEQUANTIZE_VERSION
        model.operatorCodes.append(code)
        codes.append(code.builtinCode)
    packed, operator = copy(graph.tensors[number]), schema.OperatorT()
    packed.name += b"/int8"
    graph.tensors[number].buffer = 0  # By convention, the empty one.
    operator.opcodeIndex = codes.index(_OPERATIONS.DEQUANTIZE)
    operator.inputs, operator.outputs = [len(graph.tensors)], [number]
    graph.tensors.append(packed)
    graph.operators.insert(0, operator)
    return packed
