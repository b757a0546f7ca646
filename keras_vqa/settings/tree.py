"""Every setting, as one frozen tree. docs/settings.md explains each."""

import dataclasses
import difflib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from keras_vqa.errors import InputError

TAPS = ("output", "fusion", "question", "vision")  # Where siamese dropout can act.
OWN_MODEL = "own"  # The `model.family` of a user's model.
# For one family, a key that also sets another.
ALIASES = {"mcb": {"model.classifier_units": "model.scorer_units"}}


def _within(default: float | None, low: float, below: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, below)})


@dataclass(frozen=True)
class BackboneSettings:
    name: str = "dinov2-small"
    resolution: int = _within(224, 32)
    grid: int = _within(4, 0)
    companion: str = ""


@dataclass(frozen=True)
class WordSettings:
    width: int = _within(300, 1)
    limit: int = _within(32, 1)
    spread: float = _within(0.3, 0)
    min_count: int = _within(1, 1)
    unknown_rate: float = _within(0.0, 0, 1)
    symbols: bool = False
    per_path: bool = False
    pretrained: bool = False


@dataclass(frozen=True)
class EncoderSettings:
    cell: Literal["gru", "lstm"] = "gru"
    units: int = _within(512, 1)
    depth: int = _within(1, 0)
    paths: int = _within(1, 1)
    structure: Literal["ssg", "srg", "srgd", "srgcd", "joined"] = "ssg"
    pooling: Literal["last", "sum"] = "last"
    first_shortcut: bool = True
    memory_bias: float = _within(0.0, 0)
    share_openings: bool = False


@dataclass(frozen=True)
class ModelSettings:
    family: str = "gated-tanh"
    attention_units: int = _within(512, 1)
    scorer_units: int = _within(512, 0)
    fusion_units: int = _within(512, 1)
    classifier_units: int = _within(512, 0)
    glimpses: int = _within(1, 1)
    two_branch: bool = False
    shortcuts: bool = False
    blind_start: bool = False
    rank: int = _within(5, 1)
    scaling: Literal["none", "unit", "standard"] = "unit"
    inputs: Literal["answer", "question", "all"] = "all"
    vision: Literal["attention", "mean", "pooled"] = "attention"
    attention_penalty: float = _within(0.0, 0)
    tag_width: int = _within(0, 0)


@dataclass(frozen=True)
class AdapterSettings:
    """The part of a model that reads a pretrained VQA model's states."""

    units: int = _within(0, 0)
    share: float | None = _within(None, 0, math.nextafter(1, 2))
    siamese: float = _within(0.0, 0)
    new_answers: bool = True


@dataclass(frozen=True)
class DropoutSettings:
    mode: Literal["none", "independent", "gates", "coherent"] = "independent"
    rate: float = _within(0.5, 0, 1)
    words: float | None = _within(None, 0, 1)
    question: float | None = _within(None, 0, 1)
    regions: float | None = _within(None, 0, 1)
    attention: float | None = _within(None, 0, 1)
    adapter: float | None = _within(None, 0, 1)
    pool_dropped_regions: bool = False

    def rate_at(self, site: str = "rate") -> float:
        """The rate at `words`, `regions` or another site, or the general one."""
        if self.mode == "none":
            return 0.0
        rate = getattr(self, site)
        return self.rate if rate is None else rate


@dataclass(frozen=True)
class SiameseSettings:
    output: float = _within(0.0, 0)
    fusion: float = _within(0.0, 0)
    question: float = _within(0.0, 0)
    vision: float = _within(0.0, 0)
    center_output: bool = False
    log_distance: bool = False

    @property
    def weights(self) -> dict[str, float]:
        """The taps that have a weight, by the name of their layer."""
        return {tap: weight for tap in TAPS if (weight := getattr(self, tap))}


@dataclass(frozen=True)
class OptimizerSettings:
    name: Literal["adam", "adamax"] = "adam"
    learning_rate: float = _within(7e-4, 0)
    decay: float = _within(1.0, 0)
    decay_epochs: int = _within(1, 1)
    clip_norm: float = _within(0.0, 0)
    l2: float = _within(0.0, 0)
    weight_decay: float = _within(0.0, 0)
    accumulate: int = _within(1, 1)
    average_epochs: float = _within(0.0, 0)


@dataclass(frozen=True)
class Settings:
    """Every setting of a model and its training, as a frozen tree.

    Example:
        >>> settings = Settings().override({"dropout.rate": 0.3, "epochs": "5"})
        >>> settings.dropout.rate, settings.flat()["epochs"]
        (0.3, 5)
    """

    epochs: int = _within(100, 1)
    seed: int = _within(0, 0, 2**31)
    batch_size: int = _within(128, 1)
    min_batches: int = _within(1, 1)
    num_answers: int = _within(3000, 1)
    questions_per_image: int = _within(1, 1)
    validation_share: float = _within(0.1, 0, 1)
    folds: int = _within(0, 0)
    loss: Literal["sigmoid", "softmax"] = "sigmoid"
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    devices: Literal["one", "all"] = "one"
    backbone: BackboneSettings = BackboneSettings()
    words: WordSettings = WordSettings()
    encoder: EncoderSettings = EncoderSettings()
    model: ModelSettings = ModelSettings()
    adapter: AdapterSettings = AdapterSettings()
    dropout: DropoutSettings = DropoutSettings()
    siamese: SiameseSettings = SiameseSettings()
    optimizer: OptimizerSettings = OptimizerSettings()

    @property
    def scores_choices(self) -> bool:
        """Whether the family scores each question's candidates rather than a vocabulary."""
        return self.model.family == "choice-mlp"

    def check(self) -> None:
        """Refuse settings that contradict each other. A family checks its own as it is built."""
        if self.folds == 1:
            raise InputError("`folds` must be at least 2, or 0 for none.")
        if self.encoder.depth == 0 and self.encoder.paths > 1:
            raise InputError("`encoder.paths` needs `encoder.depth` of at least 1.")
        if self.words.per_path and self.encoder.structure == "joined" and self.encoder.paths > 1:
            raise InputError("`words.per_path` does not go with `encoder.structure=joined`.")

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name; `Settings().override` reads it back."""
        flat: dict[str, Any] = {}
        for name, value in dataclasses.asdict(self).items():
            if isinstance(value, dict):
                flat |= {f"{name}.{inner}": leaf for inner, leaf in value.items()}
            else:
                flat[name] = value
        return flat

    def override(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `{"dropout.rate": 0.3, ...}` applied. Values may be given as text."""
        settings, known = self, self.flat()
        aliases = ALIASES.get(str(changes.get("model.family", self.model.family)), {})
        implied = {meant: changes[alias] for alias, meant in aliases.items() if alias in changes}
        for key, value in (implied | dict(changes)).items():
            if key not in known:
                close = [name for name in known if key in name.split(".")]
                close = close or difflib.get_close_matches(key, known)
                hint = (
                    f"Did you mean {' or '.join(close)}?"
                    if close
                    else "See `keras-vqa presets default`."
                )
                raise InputError(f"There is no setting `{key}`. {hint}")
            settings = _replace(settings, key.split("."), key, value)
        return settings


def watched(node: Any, read: set[str], prefix: str = "") -> Any:
    """A copy of some settings that adds each key to `read` when its value is looked at."""
    values = {
        name: watched(value, read, f"{name}.") if dataclasses.is_dataclass(value) else value
        for name, value in vars(node).items()
    }

    def look_up(self: Any, name: str) -> Any:
        if name in values:
            read.add(prefix + name)
        return object.__getattribute__(self, name)

    return type(type(node).__name__, (type(node),), {"__getattribute__": look_up})(**values)


def parse_assignments(assignments: Iterable[str], option: str = "--set") -> dict[str, str]:
    """Turn `KEY=VALUE` texts into a dict."""
    changes = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{option} takes KEY=VALUE. Received: {assignment}")
        changes[key.strip()] = value.strip()
    return changes


def _replace(node: Any, path: list[str], key: str, value: Any) -> Any:
    name, *rest = path
    if rest:
        return dataclasses.replace(node, **{name: _replace(getattr(node, name), rest, key, value)})
    return dataclasses.replace(
        node, **{name: _checked(node.__dataclass_fields__[name], key, value)}
    )


def _checked(setting: dataclasses.Field[Any], key: str, given: Any) -> Any:
    kind, value = setting.type, given
    if kind == float | None:
        if given in (None, "null"):
            return None
        kind = float
    if options := get_args(kind):
        valid, expected = value in options, f"one of {', '.join(options)}"
    elif kind is str:
        valid, expected = isinstance(value, str), "text"
    else:
        if isinstance(given, str):
            try:
                value = float(given) if kind is float else json.loads(given.lower())
            except ValueError:
                value = None
        if kind is bool:
            valid, expected = isinstance(value, bool), "true or false"
        else:
            low, below = setting.metadata["range"]
            if kind is float and type(value) is int:
                value = float(value)
            valid = type(value) is kind and low <= value < below
            expected = f"a {'whole ' * (kind is int)}number, at least {low}"
            expected += (
                f" and {'at most' if below % 1 else 'below'} {below:.10g}"
                if below < math.inf
                else ""
            )
    if not valid:
        raise InputError(f"The setting `{key}` must be {expected}. Received: {given!r}")
    return value
