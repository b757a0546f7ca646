"""Running a graph's file, from named arrays to named arrays."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_vqa.errors import InputError

Arrays = dict[str, np.ndarray]
Engine = Callable[[Arrays], Arrays]


def open_graph(path: Path, threads: int) -> Engine:
    """An engine for an `.onnx` or `.tflite` file. It passes over arrays that it does not take."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy the whole export, or export it again.")
    return (_Onnx if path.suffix == ".onnx" else _LiteRt)(path, threads)


class _Onnx:
    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        # Each graph has its own threads, whose spinning would take the cores from the next graph.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, arrays: Arrays) -> Arrays:
        results = self._session.run(None, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))


class _LiteRt:
    """Runs the first signature that the arrays fit, and pads them to its sizes."""

    def __init__(self, path: Path, threads: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(path), num_threads=threads)
        self._signatures: list[tuple[Any, dict[str, list[int]]]] = []
        for name in sorted(interpreter.get_signature_list()):
            runner = interpreter.get_signature_runner(name)
            inputs = runner.get_input_details()
            shapes = {key: each["shape_signature"].tolist() for key, each in inputs.items()}
            self._signatures.append((runner, shapes))

    def __call__(self, arrays: Arrays) -> Arrays:
        for runner, shapes in self._signatures:
            spare = {name: _room_left(arrays[name], shape) for name, shape in shapes.items()}
            if not (over := [name for name, room in spare.items() if min(room, default=0) < 0]):
                return runner(**{name: _padded(arrays[name], spare[name]) for name in spare})
        raise InputError(
            f"This export has room for `{over[0]}` of shape {tuple(shapes[over[0]])}. "
            f"Received: {arrays[over[0]].shape}"
        )


def _room_left(array: np.ndarray, shape: list[int]) -> list[int]:
    return [0 if size < 0 else size - used for size, used in zip(shape, array.shape, strict=True)]


def _padded(array: np.ndarray, room: list[int]) -> np.ndarray:
    filler = 1e-6 if array.dtype.kind == "f" else 0  # LiteRT normalises a zero vector to NaN.
    widths = [(0, after) for after in room]
    return np.pad(array, widths, constant_values=filler) if any(room) else array
