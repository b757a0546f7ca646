"""What a cell holds: text, a list or an object, whether it came parsed or was written out."""

import ast
import datetime
import json
import re
from contextlib import suppress
from typing import Any

from keras_vqa.errors import InputError

_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)\.00?")  # Not 1.000, which is 1000 in Germany.
_QUOTED_START = re.compile(r"""[\[({]\s*(?:[\[{]\s*)*(?:['"]|array\(|np\.)""")
_TOKEN = re.compile(
    r"""b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*"|,\s*dtype=[^)]*|(?:array|np\.\w+)\(|[\w.+-]+|\S"""
)


class Verbatim(str):
    """Text that is never taken for a list, such as a turn of a conversation."""

    __slots__ = ()


def parsed(value: Any) -> Any:
    """The list or object that a cell spells out as JSON, Python or NumPy do; else the cell."""
    if type(value) is not str:
        return value
    spelt = value.strip()
    if spelt.endswith(("]", ")", "}")) and (spelt[0] == "[" or _QUOTED_START.match(spelt)):
        with suppress(ValueError, RecursionError):
            return json.loads(spelt, parse_float=str, parse_constant=lambda _: None)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            found = ast.literal_eval(_as_python(spelt))
            if type(found) is {"[": list, "(": tuple, "{": dict}[spelt[0]]:  # Not `[1] (2)`.
                return found if isinstance(found, dict) else list(found)
    return value


def _as_python(spelt: str) -> str:
    """NumPy leaves out commas, which Python would take as leave to join `'blue' 'navy'`."""
    tokens: list[str] = []
    for token in _TOKEN.findall(spelt):
        if token[0] == "," and "dtype" in token:
            continue
        token = "(" if token.endswith("(") else {"nan": "None", "...": "?"}.get(token, token)
        if tokens and tokens[-1] not in "[({,:" and token not in "])},:":
            tokens.append(",")
        tokens.append(token)
    return "".join(tokens)


def listed(value: Any, column: str, is_separated: bool = False) -> Any:
    """As `parsed`, but a damaged list is refused, and with `is_separated`, `|` or `;` make one."""
    value = parsed(value)
    if type(value) is not str:
        return value
    spelt = value.strip()
    is_bracketed = spelt[:1] + spelt[-1:] == "[]" and "," in spelt
    if is_bracketed or (spelt.startswith(("[", "{")) and _QUOTED_START.match(spelt)):
        raise InputError(
            f"The {column!r} cell holds a list or object that cannot be read: {spelt[:60]}. "
            'Write it as JSON, such as ["a", "b"].'
        )
    return value.split("|" if "|" in value else ";") if is_separated else value


def shown(value: Any) -> str:
    """Any cell as a spreadsheet would show it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=shown)
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        return str(value).removesuffix(":00")
    return "" if value is None else str(value)


def text(value: Any, column: str, role: str = "ROLE") -> str:
    """A cell that must hold one value."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict):
        raise nested(value, column, role)
    return shown(value)


def nested(value: Any, column: str, role: str) -> InputError:
    """The refusal of a list or object whose meaning is not plain."""
    if isinstance(value, dict) and value:
        field = f"{column}.{next(iter(value))}"
        cure = f"Name the field to read, as in `columns={{{role!r}: {field!r}}}`."
    else:
        cure = f"Write one value there, or name another column with `columns={{{role!r}: 'NAME'}}`."
    kind = "an object" if isinstance(value, dict) else "a list"
    return InputError(f"The {column!r} cell holds {kind}: {shown(value)[:80]}. {cure}")


def whole(number: str) -> str:
    """`2.0` as `2`, since files differ in which they write. `007` and `2.50` stay."""
    return number.partition(".")[0] if "." in number and _WHOLE_NUMBER.fullmatch(number) else number
