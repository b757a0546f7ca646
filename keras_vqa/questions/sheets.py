"""Rows under a header, from delimited text or an Excel workbook."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.columns import Columns

Row = tuple[str, dict[str, Any]]  # Where it is in the file, and its cells by column.

_ROWS_ABOVE_HEADER = 50


def delimited_rows(text: str, columns: Columns, source: str) -> list[Row]:
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text[: 2**16], newline=""), delimiter=delimiter, skipinitialspace=True
        )
        if any(map(columns.is_header, islice(reader, _ROWS_ABOVE_HEADER))):
            return _under_header(_cells(text, delimiter, source), columns, source)
    raise no_header(text[:200].splitlines()[:1], source)


def _cells(text: str, delimiter: str, source: str) -> Iterator[list[str]]:
    # Strict, or one stray quote would swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line}: {error}. A cell that starts with a quote must end with "
            "one, with the quotes inside it doubled."
        ) from None


def workbook_rows(content: bytes, columns: Columns, source: str) -> list[Row]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise InputError(f"{source} is not a readable .xlsx workbook: {error}") from None
    sheets = {
        sheet.title: [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
        for sheet in book.worksheets
    }
    tables = [
        title
        for title, rows in sheets.items()
        if any(map(columns.is_header, rows[:_ROWS_ABOVE_HEADER]))
    ]
    if len(tables) > 1:
        raise InputError(
            f"{source} has questions on several sheets ({', '.join(tables)}). Save each as its "
            "own file, or put them on one sheet with a split column."
        )
    if not tables:
        raise no_header(next((rows[0] for rows in sheets.values() if rows), []), source)
    return _under_header(sheets[tables[0]], columns, source)


def _as_shown(cell: Any) -> str:
    """What was typed, where Excel turned it into a number, a truth value or a time."""
    value, shown_as = cell.value, cell.number_format
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if re.fullmatch(r"0+(\.0+)?%?", shown_as):
            whole, _, decimals = shown_as.rstrip("%").partition(".")
            is_percent = shown_as.endswith("%")
            digits = f"{value * 100 if is_percent else value:.{len(decimals)}f}"
            return digits.zfill(len(whole)) + "%" * is_percent
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        return str(value).removesuffix(":00")
    return "" if value is None else str(value)


def _under_header(table: Iterable[Sequence[str]], columns: Columns, source: str) -> list[Row]:
    numbered = enumerate(table, 1)
    header = [name.strip() for name in next(row for _, row in numbered if columns.is_header(row))]
    for names in columns.find(header).values():
        if len(set(names)) < len(names):
            raise InputError(f"{source} has two columns named `{names[0]}`. Rename one.")
    while not header[-1]:
        header.pop()
    rows = []
    for number, cells in numbered:
        stripped = [cell.strip() for cell in cells]
        if any(stripped[len(header) :]):
            raise InputError(
                f"{source}, row {number}: more cells than the header's {len(header)}. Put "
                "quotes around text that holds the separator, or name the extra column."
            )
        if any(stripped) and stripped[: len(header)] != header:
            padded = [*cells, *[""] * len(header)]
            rows.append((f"row {number}", dict(zip(header, padded, strict=False))))
    return rows


def no_header(names: Iterable[str], source: str) -> InputError:
    return InputError(
        f"{source} has no image and question columns. It starts with: "
        f"{', '.join(names)[:200]!r}. Add a header row, or name them with "
        "--column image=NAME --column question=NAME."
    )
