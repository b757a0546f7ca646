"""Which values of which settings to try."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_vqa.errors import InputError
from keras_vqa.settings import Settings


class Range(NamedTuple):
    """Any value from `low` to `high`; on a log scale if `high` is at least ten times `low`."""

    low: Any
    high: Any


Space = Mapping[str, Range | Sequence[Any]]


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
            raise InputError(f"`{key}` cannot vary: the data is prepared once. Set it with --set.")
        typed = [settings.override({key: value}).flat()[key] for value in values]
        checked[key] = list(dict.fromkeys(typed))
        if isinstance(values, Range):
            if not all(type(value) in (int, float) for value in typed) or typed[0] >= typed[1]:
                raise InputError(f"A range of `{key}` must go from a number to a higher one.")
            checked[key] = Range(*typed)
    return checked
