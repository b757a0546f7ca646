"""The answers in a cell: one, several, or several with weights."""

import math
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.cells import nested, text

Weighted = list[tuple[str, float | None]]

_TEXT_FIELDS = ("answer", "answers", "text", "label", "labels", "ids")
_WEIGHT_FIELDS = ("weight", "weights", "score", "scores")
# An object with these keys describes something; it does not weigh answers.
_PLACE_FIELDS = frozenset(
    "x y w h x1 y1 xmin ymin x_min y_min width height start end min max".split()
)
_NUMBER_FIELDS = frozenset(("id", "index", "count", "value"))
_VOTERS = 10


def answers_in(value: Any, column: str) -> Weighted:
    """Each answer in a parsed cell, with its weight if it has one."""
    if isinstance(value, str):
        return [(value.strip(), None)]
    if isinstance(value, dict):
        return _in_object(value, column)
    if not isinstance(value, list | tuple):
        return [(text(value, column), None)]
    if value and all(isinstance(item, list | tuple) and len(item) == 2 for item in value):
        if not all(isinstance(answer, str) and _number(answer) is None for answer, _ in value):
            raise nested(value, column, "answer")
        return weighted([answer for answer, _ in value], [weight for _, weight in value], column)
    if any(isinstance(item, list | tuple) for item in value):
        raise nested(value, column, "answer")
    return [pair for item in value for pair in answers_in(item, column)]


def _in_object(value: dict[Any, Any], column: str) -> Weighted:
    # Parquet gives every row every key, with None where the row had none.
    given = {key: item for key, item in value.items() if item is not None}
    numbers = [number for item in given.values() if (number := _number(item)) is not None]
    is_numeric = len(numbers) == len(given)
    field = next((name for name in _TEXT_FIELDS if name in given), None)
    # In {"text": 1, "logo": 0.3}, "text" is an answer.
    is_answer = is_numeric and len(given) > 1 and not given.keys() & {"answer", *_WEIGHT_FIELDS}
    if field and not is_answer:
        answers = _as_list(value[field])
        weights = next((value[name] for name in _WEIGHT_FIELDS if name in value), None)
        if weights is None:
            return answers_in(answers, column)
        if field in ("ids", "labels") and any(isinstance(answer, int) for answer in answers):
            raise InputError(f"The {column!r} cell numbers its answers. Give their text instead.")
        return weighted(answers, _as_list(weights), column)
    if not is_numeric or len(given.keys() & _PLACE_FIELDS) > 1 or given.keys() & _NUMBER_FIELDS:
        raise nested(value, column, "answer")
    if sum(numbers) == _VOTERS and all(n.is_integer() and n >= 0 for n in numbers):
        votes = zip(given, numbers, strict=True)
        return [(text(answer, column), None) for answer, n in votes for _ in range(int(n))]
    return weighted(list(given), numbers, column)


def weighted(answers: list[Any], weights: list[Any], column: str) -> Weighted:
    """Pair answers with their weights. One that is worth nothing is no answer."""
    numbers = list(map(_number, weights))
    if len(numbers) != len(answers) or not all(n is not None and 0 <= n <= 1 for n in numbers):
        raise InputError(
            f"The {column!r} cell must give each answer a weight from 0 to 1. "
            f"It gives {weights[:10]} to {answers[:10]}."
        )
    pairs = zip(answers, numbers, strict=True)
    return [(text(answer, column), round(weight, 6)) for answer, weight in pairs if weight]


def is_box(value: Any) -> bool:
    """Whether a list looks more like a box's four corners than like four people's answers."""
    if not isinstance(value, list) or len(value) != 4:
        return False
    numbers = set(map(_number, value))
    return None not in numbers and len(numbers) > 2


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
