"""A row of any table, whatever kind of file or object it came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from keras_vqa.errors import InputError, listing


class _Placed(Protocol):
    @property
    def place(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Origin:
    """What a file says of all its rows.

    Attributes:
        split: The split that its name or its folder's gives.
        folders: Where its photos may lie, each with what to put before their names.
    """

    split: str = ""
    folders: dict[Path, str] = field(default_factory=dict)


class Row(NamedTuple):
    """Cells by column.

    Attributes:
        place: Where it is, for messages.
        part: Its number, from 1, among the questions that one record gave.
    """

    place: str
    cells: dict[str, Any]
    origin: Origin = Origin()
    part: int = 1


def numbered(records: Iterable[dict[str, Any]], origin: Origin) -> list[Row]:
    """Records as rows, placed by their position."""
    return [Row(f"record {n}", cells, origin) for n, cells in enumerate(records, 1)]


def header_of(rows: Iterable[Row]) -> list[str]:
    """Every column that any row has."""
    return list(dict.fromkeys(chain.from_iterable(row.cells for row in rows)))


def first_value(rows: Iterable[Row], column: str) -> Any:
    """The column's first cell that is not empty."""
    return next(filter(None, (row.cells.get(column) for row in rows)), None)


def map_rows[P: _Placed, T](read: Callable[[P], T], rows: Iterable[P], source: str) -> list[T]:
    """Apply `read` to every row, and report all the rows' mistakes at once."""
    results, problems = [], []
    for row in rows:
        try:
            results.append(read(row))
        except InputError as error:
            problems.append((row.place, str(error)))
    refuse(problems, source)
    return results


def refuse(problems: Sequence[tuple[str, str]], source: str) -> None:
    """Raise if there are problems, each a place and a sentence."""
    if problems:
        lines = [f"{place}: {problem}" for place, problem in problems]
        limit = 20 if len(lines[0]) < 100 else 3  # A long one has a cure, the same on every row.
        raise InputError(f"{source}, " + listing(lines, limit, separator="\n  "))
