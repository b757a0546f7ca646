"""Results, on standard output."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table

_UNLIMITED_WIDTH = 10**6


def print_json(content: Any) -> None:
    """For programs to read."""
    print(json.dumps(content, indent=2))


def with_interval(scores: Mapping[str, Any]) -> str:
    """An accuracy, as in `36.40% (95% interval 33.1 to 39.8)`."""
    return f"{scores['accuracy']:.2f}% {_interval(scores.get('interval'))}".rstrip()


def print_scores(scores: Mapping[str, Any], as_json: bool = False) -> None:
    """What `evaluate` returns, each accuracy beside its interval."""
    if as_json:
        return print_json(scores)
    _print([Column(), Column(justify="right"), Column()], _score_rows(scores))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """The first column to the left, and the others to the right."""
    first, *others = names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [Column(first), *(Column(name, justify="right") for name in others)]
    _print(columns, ([row.get(name) for name in names] for row in rows))


def print_pairs(pairs: Mapping[str, str]) -> None:
    """Names, each beside its text."""
    _print([Column(), Column()], pairs.items())


def _score_rows(scores: Mapping[str, Any], indent: str = "") -> Iterator[Sequence[Any]]:
    """A name, a value and its interval, if the scores have one for it."""
    for name, value in scores.items():
        if name.startswith("interval") or value is None:
            continue
        if not isinstance(value, Mapping):
            key = name.replace("accuracy", "interval")
            yield indent + name, value, _interval(scores.get(key) if key != name else None)
            continue
        yield indent + name, None, None
        if intervals := scores.get(f"interval_{name}"):
            for label, accuracy in value.items():
                yield f"{indent}  {label}", accuracy, _interval(intervals[label])
        else:
            yield from _score_rows(value, indent + "  ")


def _interval(bounds: Sequence[float] | None) -> str:
    return "(95% interval {:.1f} to {:.1f})".format(*bounds) if bounds else ""


def _print(columns: Sequence[Column], rows: Iterable[Sequence[Any]]) -> None:
    for column in columns:
        column.overflow = "fold"  # A narrow terminal gets more lines, never fewer digits.
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(columns[0].header))
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console(markup=False, emoji=False, highlight=False)  # Users' text stays text.
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH  # A pipe gets each row on one line.
    with console.capture() as captured:
        console.print(table)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
