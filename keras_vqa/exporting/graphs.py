"""A run's arithmetic as named functions of plain tensors. Every format is made from these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from keras_vqa.answering import Run
from keras_vqa.inputs import IMAGE_INPUTS, INPUTS
from keras_vqa.limits import MAX_CHOICES
from keras_vqa.models.building import call_on_groups
from keras_vqa.portable.description import READER, TOWERS

Tensors = dict[str, Any]
Sizes = Mapping[str, int]
Axes = tuple[int | str, ...]

# Where shapes must be fixed, most questions fit these sizes, and are spared the longest.
_USUAL_SIZES = {"words": 16, "choices": 4, "choice_words": 8}


@dataclass(frozen=True)
class Graph:
    """A function from named tensors to named tensors.

    Attributes:
        inputs: Each one's type and axes. An axis is a size, or the name of one that varies.
        weights: The Keras variables that the function reads.
        fixed_sizes: For a format that needs them, sizes to pad those axes to, smallest first.
    """

    function: Callable[[Tensors], Tensors]
    inputs: Mapping[str, tuple[str, Axes]]
    weights: Sequence[Any]
    fixed_sizes: Sequence[Sizes] = ({},)

    def __call__(self, tensors: Tensors) -> Tensors:
        return self.function({name: tensors[name] for name in self.inputs})

    def specs(self, sizes: Sizes | None = None) -> dict[str, Any]:
        """A `tf.TensorSpec` for each input. An axis that `sizes` leaves out is open."""
        import tensorflow as tf

        def size(axis: int | str) -> int | None:
            return (sizes or {}).get(axis) if isinstance(axis, str) else axis

        return {
            name: tf.TensorSpec([size(axis) for axis in axes], dtype, name)
            for name, (dtype, axes) in self.inputs.items()
        }


def graphs_of(run: Run, regions: int = 0) -> dict[str, Graph]:
    """The image towers, any pretrained VQA model's text side, and the trained model, `question`.

    Args:
        regions: How many the fixed sizes make room for.
    """
    towers = [] if run.preprocessor.encoder.is_imported else run.towers
    graphs = {name: _tower_graph(x.model) for name, x in zip(TOWERS, towers, strict=False)}
    if run.blend:
        graphs |= {READER + name: _graph_of(model) for name, model in run.reader.models.items()}
    return graphs | {"question": _question_graph(run, regions)}


def _tower_graph(model: keras.Model) -> Graph:
    def encode(inputs: Tensors) -> Tensors:
        regions, pooled = model(inputs["pixels"])
        return {"regions": regions, "pooled": pooled}

    return Graph(encode, {"pixels": ("uint8", (1, *model.input.shape[1:]))}, model.variables)


def _graph_of(model: keras.Model) -> Graph:
    inputs = {
        name: (x.dtype, tuple(size or f"{name}_length" for size in x.shape))
        for name, x in model.input.items()
    }
    return Graph(model, inputs, model.variables)


def _question_graph(run: Run, regions: int) -> Graph:
    signature, limit, inputs = run.signature, run.settings.words.limit, {}
    for name, (dtype, axes) in INPUTS.items():
        if name in signature:
            leading = ("photos",) if name in IMAGE_INPUTS else ("photos", "questions")
            sizes = zip(axes, signature.row_shape(name), strict=True)
            row = (size or axis for axis, size in sizes)
            inputs[name] = "float32" if dtype == "float" else dtype, (*leading, *row)
    longest = {"words": limit, "choices": MAX_CHOICES, "choice_words": limit}
    longest |= {"photos": 1, "questions": 1, "regions": regions}
    usual = {axis: min(size, _USUAL_SIZES.get(axis, size)) for axis, size in longest.items()}
    varying = {axis for _, axes in inputs.values() for axis in axes if isinstance(axis, str)}
    return Graph(
        lambda groups: {"log_confidences": call_on_groups(run.scorer, groups)},
        inputs,
        run.model.variables,
        [longest] if all(usual[axis] == longest[axis] for axis in varying) else [usual, longest],
    )
