"""Which values of which settings to try."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from keras_vqa.errors import InputError
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.training.data import TrainingData
from keras_vqa.training.job import Build
from keras_vqa.training.unread import refuse_unread, unread_settings


class Range(NamedTuple):
    """Any value from `low` to `high`; on a log scale if `high` is at least ten times `low`."""

    low: Any
    high: Any


Space = Mapping[str, Range | Sequence[Any]]

DEFAULT_SPACE: Space = {
    "siamese.output": [0.0, 1.0, 3.0, 10.0, 30.0],
    "dropout.rate": Range(0.1, 0.6),
    "encoder.depth": [1, 2, 3],
    "encoder.paths": [1, 2, 4],
    "encoder.units": [128, 256],
    "model.fusion_units": [256, 512, 1024],
    "optimizer.learning_rate": Range(3e-4, 5e-3),
}


def parse_space(texts: Mapping[str, str]) -> Space:
    """Read `{"key": "a,b,c"}` and `{"key": "low..high"}`."""
    return {
        key: Range(*text.split("..", 1)) if ".." in text else [v.strip() for v in text.split(",")]
        for key, text in texts.items()
    }


def checked_space(space: Space, settings: Settings) -> Space:
    """The space with each value as its setting's type. Refuses what cannot vary."""
    checked: dict[str, Range | Sequence[Any]] = {}
    for key, values in space.items():
        if key.startswith("backbone.") or key == "validation_share":
            raise InputError(f"`{key}` cannot vary: the data is prepared once. Give it one value.")
        if not values:
            raise InputError(f"`{key}` needs at least one value to try.")
        typed = [settings.override({key: value}).flat()[key] for value in values]
        checked[key] = list(dict.fromkeys(typed))
        if isinstance(values, Range):
            if not all(type(value) in (int, float) for value in typed) or typed[0] >= typed[1]:
                raise InputError(f"A range of `{key}` must go from a number to a higher one.")
            checked[key] = Range(*typed)
    return checked


def default_space(
    settings: Settings, data: TrainingData | None = None, model: Build | None = None
) -> Space:
    """The part of `DEFAULT_SPACE` that this model reads, and that goes with its other settings."""
    left_out = unread_settings(settings, data, model)
    if settings.model.family == OWN_MODEL or settings.dropout.mode == "none":
        left_out.add("siamese.output")  # It acts on dropout, which such a model may lack.
    if settings.encoder.depth == 0:
        left_out |= {"encoder.depth", "encoder.paths"}  # Paths need depth, and depth a width.
    return {key: values for key, values in DEFAULT_SPACE.items() if key not in left_out}


def refuse_unread_in(
    space: Space,
    settings: Settings,
    changed: Iterable[str] = (),
    data: TrainingData | None = None,
    model: Build | None = None,
) -> None:
    """Refuse a key that varies, or that the user has `changed`, if no trial would read it."""
    last = {key: values[-1] for key, values in space.items()}
    others = ({key: value} for key, values in space.items() for value in values[:-1])
    plans = [settings.override(last | changes) for changes in ({}, *others)]
    refuse_unread_by_all({*space, *changed}, plans, data, model)


def refuse_unread_by_all(
    keys: Iterable[str],
    plans: Sequence[Settings],
    data: TrainingData | None = None,
    model: Build | None = None,
) -> None:
    """`refuse_unread`, which builds a model for each plan, stopping once every key is read."""
    unread = set(keys)
    for plan in plans:
        unread = unread and unread & unread_settings(plan, data, model)
    if unread:
        refuse_unread(unread, plans[:1], data, model)
