"""The formats that a run is exported in, told without loading Keras or a converter."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.outputs import check_output

if TYPE_CHECKING:
    from keras_vqa.exporting.graphs import Graph
    from keras_vqa.exporting.matrices import Converted

SAVED_MODEL = "saved-model"


@dataclass(frozen=True)
class Runtime:
    """A format that needs no TensorFlow to run.

    Attributes:
        library: What runs it, by its name on PyPI.
        converters: The modules that writing it needs, which the extra of its name installs.
        graph_type: Its class of `Converted` graphs.
        pads: Whether its `question` graph has fixed sizes.
    """

    suffix: str
    library: str
    converters: tuple[str, ...]
    graph_type: str
    pads: bool
    questions_per_call: int

    def convert(self, graph: "Graph") -> "Converted":
        return resolve_name(f"keras_vqa.exporting.{self.graph_type}")(graph)


RUNTIMES = {
    "onnx": Runtime(
        suffix=".onnx",
        library="onnxruntime",
        converters=("tf2onnx", "onnx", "onnxruntime"),
        graph_type="onnx_int8:OnnxGraph",
        pads=False,
        questions_per_call=64,
    ),
    "litert": Runtime(
        suffix=".tflite",
        library="ai-edge-litert",
        converters=("ai_edge_litert",),
        graph_type="litert_int8:LiteRtGraph",
        pads=True,
        questions_per_call=1,
    ),
}


def check_export(
    out: PathLike,
    format: str,
    *,
    int8: bool,
    has_validation: bool,
    inputs: Iterable[Any] = (),
    overwrite: bool = False,
) -> Path:
    """Refuse what cannot be exported, before the work. Returns the path to write."""
    if format != SAVED_MODEL and format not in RUNTIMES:
        raise InputError(
            f"`format` must be one of {', '.join([SAVED_MODEL, *RUNTIMES])}. Received: {format}"
        )
    if int8 and format == SAVED_MODEL:
        raise InputError('`int8` needs `format="onnx"` or `format="litert"`.')
    if int8 and not has_validation:
        raise InputError(
            "`int8` chooses what to quantise on questions with answers that were not trained on. "
            "Give them as `validation`, with their `images`."
        )
    if has_validation and not int8:
        raise InputError("`validation` is only read with `int8`. Add that, or leave it out.")
    if format == SAVED_MODEL:
        return check_output(out, "export", inputs=inputs, overwrite=overwrite)
    if missing := [name for name in RUNTIMES[format].converters if not find_spec(name)]:
        raise InputError(
            f"Exporting to {format} needs {' and '.join(missing)}. Install the extra `{format}`: "
            f'in a clone of keras-vqa, pip install ".[{format}]"'
        )
    return check_output(out, "portable-export", inputs=inputs, overwrite=overwrite)
