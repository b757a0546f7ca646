"""A question's choices, and whether a column gives answers as their text, letter or position."""

import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_vqa.console import note
from keras_vqa.errors import InputError, listing
from keras_vqa.questions.cells import nested, text, whole

Case = tuple[str, str, Sequence[str]]  # An answer's place, its text and its choices.

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
# Text that fits this share of the rows is text with some mistakes, whatever else would fit.
_MOSTLY = 0.9


def choices_in(value: Any, column: str) -> list[str]:
    """The choices in a parsed cell. An empty one stays, since it takes up a letter."""
    if isinstance(value, dict):
        if isinstance(value.get("text"), list):
            value = value["text"]
        elif string.ascii_lowercase.startswith("".join(sorted(map(str, value))).lower()):
            value = [value[letter] for letter in sorted(value)]
        else:
            raise nested(value, column, "choices")
    items = value if isinstance(value, list) else [value]
    return [text(c.get("text", c) if isinstance(c, dict) else c, column) for c in items]


def _by_text(answer: str, choices: Sequence[str]) -> str:
    wanted = whole(answer).casefold()
    return answer if any(wanted == whole(choice).casefold() for choice in choices) else ""


def _at(position: int, choices: Sequence[str]) -> str:
    return choices[position] if 0 <= position < len(choices) else ""


def _by_letter(answer: str, choices: Sequence[str]) -> str:
    letter = _LETTER.fullmatch(answer)
    return _at(ord(letter[1].upper()) - ord("A"), choices) if letter else ""


def _by_position(first: int) -> Callable[[str, Sequence[str]], str]:
    def choose(answer: str, choices: Sequence[str]) -> str:
        is_position = re.fullmatch("[0-9]{1,2}", whole(answer))
        return _at(int(whole(answer)) - first, choices) if is_position else ""

    return choose


class Reading(NamedTuple):
    """One way to name a choice. `choose` gives the choice, or "" if the answer names none."""

    description: str
    choose: Callable[[str, Sequence[str]], str]


READINGS = {
    "answer_text": Reading("text", _by_text),
    "answer_letter": Reading("letter", _by_letter),
    "answer_index": Reading("position from 0", _by_position(0)),
    "answer_number": Reading("position from 1", _by_position(1)),
}


_TEXT_OR_LETTER = Reading("text or letter", lambda *case: _by_text(*case) or _by_letter(*case))


def settle(cases: Sequence[Case], roles: Sequence[str], column: str, source: str) -> Reading:
    """The one reading that fits a whole column, among those that `roles` names in `READINGS`."""
    chosen = {role: [READINGS[role].choose(*case[1:]) for case in cases] for role in roles}
    fits = {role: sum(map(bool, found)) for role, found in chosen.items()}
    fitting = [role for role in roles if fits[role] == len(cases)]
    if len(roles) > 1:
        if fitting == ["answer_number"] and "1" not in (whole(answer) for _, answer, _ in cases):
            fitting = []  # Nothing shows that these count from 1.
        pairs = zip(chosen["answer_text"], chosen["answer_letter"], strict=True)
        if not fitting and all(bool(as_text) != bool(as_letter) for as_text, as_letter in pairs):
            return _TEXT_OR_LETTER  # No answer could be both.
        if fitting and _MOSTLY * len(cases) <= fits["answer_text"] < len(cases):
            fitting.insert(0, "answer_text")
    if not fitting:
        role = max((role for role in roles if fits[role] < len(cases)), key=fits.__getitem__)
        raise _misfits(cases, chosen[role], READINGS[role], column, source)
    if len({tuple(whole(choice).casefold() for choice in chosen[role]) for role in fitting}) > 1:
        options = " or ".join(
            f"`columns={{{role!r}: {column!r}}}` for its {READINGS[role].description}"
            for role in fitting
        )
        raise InputError(
            f"{source}: the column {column!r} can name a choice in several ways, which give "
            f"different answers. Pass {options}."
        )
    if fitting[0] in ("answer_index", "answer_number") and len(roles) > 1:
        note(f"{source}: {column!r} is read as the choice's {READINGS[fitting[0]].description}.")
    return READINGS[fitting[0]]


def _misfits(
    cases: Sequence[Case], chosen: Sequence[str], reading: Reading, column: str, source: str
) -> InputError:
    lines = [
        f"{place}: The answer {answer!r} is not one of the choices {list(choices)}."
        for (place, answer, choices), found in zip(cases, chosen, strict=True)
        if not found
    ]
    cure = (
        f"Give every answer in {column!r} as its choice's {reading.description}, and separate "
        "choices in one cell with |."
    )
    if all(READINGS["answer_number"].choose(*case[1:]) for case in cases):
        cure += f" For positions from 1, pass `columns={{'answer_number': {column!r}}}`."
    return InputError(f"{source}, " + listing(lines, 20, separator="\n  ") + f"\n{cure}")
