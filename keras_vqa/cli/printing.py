"""Results, on standard output."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_scores(scores: Mapping[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        return print_json(scores)
    width = max(map(len, scores), default=0)
    for name, value in scores.items():
        if isinstance(value, Mapping):
            print(f"{indent}{name}")
            print_scores(value, indent=indent + "  ")
        else:
            print(f"{indent}{name:<{width}}  {_cell(value):>7}")


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """The first column to the left, and the others to the right."""
    table = [list(rows[0]), *([_cell(row.get(name)) for name in rows[0]] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for first, *rest in table:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
