"""The tensors that a model can ask for.

A model declares what it needs by the names and shapes of its inputs. Batches, `ask` and exports
all follow that one declaration.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from keras_vqa.errors import InputError

Shape = tuple[int | None, ...]

# The type and axes of each input after the batch axis. A pack has one more axis before these.
INPUTS = {
    "tokens": ("int32", ("words",)),
    "tags": ("int32", ("words",)),
    "choices": ("int32", ("choices", "choice_words")),
    "regions": ("float", ("regions", "width")),
    "region_mask": ("bool", ("regions",)),
    "boxes": ("float32", ("regions", "corners")),
    "pooled": ("float", ("width",)),
    "reading": ("float32", ("states", "state_width")),
}
_PACK_INDICES = {
    "image_index": ("int32", ()),
    "question_index": ("int32", ("words",)),
    "previous": ("int32", ("words",)),
}
_ALL = INPUTS | _PACK_INDICES
IMAGE_INPUTS = ("regions", "region_mask", "boxes", "pooled")

CLOSING_STEPS = 4  # The last steps of a word tree, which hold only words that end a question.


@dataclass(frozen=True)
class Signature:
    """What a model reads.

    Attributes:
        names: Its inputs.
        packed: Whether they are packs (see docs/architecture.md), rather than a row a question.
        sizes: The axes whose size it fixes, such as `{"words": 16, "width": 384}`.
    """

    names: tuple[str, ...]
    packed: bool
    sizes: Mapping[str, int]

    @classmethod
    def of(cls, model: Any) -> "Signature":
        """Read it off a functional model's inputs."""
        inputs = named_inputs(model)
        extra_axes = {len(x.shape) - 1 - len(_ALL[name][1]) for name, x in inputs.items()}
        packed = extra_axes == {1}
        if not packed and (extra_axes != {0} or inputs.keys() & _PACK_INDICES):
            shapes = {name: x.shape for name, x in inputs.items()}
            raise InputError(
                "The model's inputs must have the axes that `preprocessor.inputs` gives them. "
                f"Received: {shapes}"
            )
        sizes = {
            axis: size
            for name, x in inputs.items()
            for axis, size in zip(_ALL[name][1], x.shape[1 + packed :], strict=True)
            if size is not None
        }
        return cls(tuple(inputs), packed, sizes)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def row_shape(self, name: str) -> Shape:
        """The shape of one question's or one image's part of an input."""
        return tuple({"corners": 4, **self.sizes}.get(axis) for axis in _ALL[name][1])

    def word_limit(self, limit: int, axis: str = "words") -> int:
        """How many words of a question, or of a choice, the model reads."""
        return min(limit, self.sizes.get(axis, limit))

    def room(self, axis: str, needed: int) -> int:
        """The size of an axis that must hold `needed`: the model's own, if it fixes one."""
        if (size := self.sizes.get(axis, needed)) < needed:
            raise InputError(f"The model takes at most {size} {axis}. Received: {needed}")
        return size

    def keras_inputs(self, feature_dtype: str) -> dict[str, Any]:
        import keras

        return {
            name: keras.Input(
                (None,) * self.packed + self.row_shape(name),
                dtype=feature_dtype if _ALL[name][0] == "float" else _ALL[name][0],
                name=name,
            )
            for name in self.names
        }


def unwrapped(model: Any) -> Any:
    """The model inside a training wrapper such as `SiameseModel`; any other model itself."""
    return model if getattr(model, "inputs", None) else getattr(model, "model", model)


def named_inputs(model: Any) -> dict[str, Any]:
    """A functional or sequential model's symbolic inputs, by name."""
    model = unwrapped(model)
    if not getattr(model, "inputs", None):
        raise InputError(
            "The model must be made from named inputs, as in `keras.Model(inputs, logits)` with "
            "`inputs = preprocessor.inputs(...)`. Call a subclassed model on those inputs and "
            f"wrap the result likewise. Received: {model!r}"
        )
    given = getattr(model, "input", None)
    inputs = dict(given) if isinstance(given, dict) else {x.name: x for x in model.inputs}
    if unknown := inputs.keys() - _ALL.keys():
        raise InputError(
            f"The model's inputs must be among {', '.join(INPUTS)}, as `preprocessor.inputs` "
            f"makes them. Received: {', '.join(sorted(unknown))}"
        )
    return inputs
