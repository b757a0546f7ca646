"""Rows under a header, from delimited text or an Excel workbook."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.cells import shown
from keras_vqa.questions.columns import Columns, missing_columns
from keras_vqa.questions.images import stored
from keras_vqa.questions.rows import Origin, Row

Line = tuple[int, Sequence[str]]  # A row's number, and its cells.

_ROWS_ABOVE_HEADER = 50
# What `write_csv` puts before text that a spreadsheet would run as a formula.
_FORMULA_GUARD = re.compile(r"'(?:[\t\r]|\s*[=+\-@])")


def delimited_rows(text: str, columns: Columns, source: str, origin: Origin) -> list[Row]:
    """The rows of CSV or TSV text, with whichever delimiter gives a header."""
    openings = {}
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text[: 2**16], newline=""), delimiter=delimiter, skipinitialspace=True
        )
        openings[delimiter] = list(islice(reader, _ROWS_ABOVE_HEADER))
        if any(map(columns.is_header, openings[delimiter])):
            with _cells_up_to(len(text)):
                lines = enumerate(_cells(text, delimiter, source), 1)
                return _under_header(lines, columns, source, origin)
    raise _no_header(openings, columns, source)


@contextmanager
def _cells_up_to(characters: int) -> Iterator[None]:
    """A cell may hold a photo. The csv module has one limit for the process, so it is put back."""
    usual = csv.field_size_limit()
    csv.field_size_limit(max(usual, min(characters, 2**31 - 1)))
    try:
        yield
    finally:
        csv.field_size_limit(usual)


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


def workbook_rows(content: bytes, columns: Columns, source: str, origin: Origin) -> list[Row]:
    """The rows of the one sheet that has a header."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with closing(book):
            sheets = {sheet.title: list(_filled_lines(sheet)) for sheet in book.worksheets}
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise InputError(f"{source} is not a readable .xlsx workbook: {error}") from None
    openings = {
        title: [cells for _, cells in lines[:_ROWS_ABOVE_HEADER]] for title, lines in sheets.items()
    }
    tables = [title for title, rows in openings.items() if any(map(columns.is_header, rows))]
    if len(tables) > 1:
        raise InputError(
            f"{source} has questions on several sheets ({', '.join(tables)}). Save each as its "
            "own file, or put them on one sheet with a split column."
        )
    if not tables:
        raise _no_header(
            {", ": [row for rows in openings.values() for row in rows]}, columns, source
        )
    return _under_header(sheets[tables[0]], columns, source, origin)


def _filled_lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Else one coloured cell far away makes every row up to it whole.
    for number, row in enumerate(sheet.iter_rows(), 1):
        if row and (filled := [at for at, cell in enumerate(row) if cell.value is not None]):
            yield number, [_as_typed(cell) for cell in row[: filled[-1] + 1]]


def _as_typed(cell: Any) -> str:
    """What was typed, where Excel turned it into a number, a truth value or a time."""
    value, shown_as = cell.value, cell.number_format
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and re.fullmatch(r"0+(\.0+)?%?", shown_as):
        whole, _, decimals = shown_as.rstrip("%").partition(".")
        is_percent = shown_as.endswith("%")
        digits = f"{value * 100 if is_percent else value:.{len(decimals)}f}"
        return digits.zfill(len(whole)) + "%" * is_percent
    return shown(value)


def _under_header(
    table: Iterable[Line], columns: Columns, source: str, origin: Origin
) -> list[Row]:
    lines = iter(table)
    header = [name.strip() for name in next(row for _, row in lines if columns.is_header(row))]
    for names in columns.find(header).values():
        if len(set(names)) < len(names):
            raise InputError(f"{source} has two columns named {names[0]!r}. Rename one.")
    while not header[-1]:
        header.pop()
    rows = []
    for number, cells in lines:
        stripped = [cell.strip() for cell in cells]
        if any(stripped[len(header) :]):
            raise InputError(
                f"{source}, row {number}: more cells than the header's {len(header)}. Put "
                "quotes around text that holds the separator, or name the extra column."
            )
        if any(stripped) and stripped[: len(header)] != header:
            plain = (cell[1:] if _FORMULA_GUARD.match(cell) else cell for cell in cells)
            padded = [*map(stored, plain), *[""] * len(header)]
            rows.append(Row(f"row {number}", dict(zip(header, padded, strict=False)), origin))
    return rows


def _no_header(
    openings: Mapping[str, Sequence[Sequence[str]]], columns: Columns, source: str
) -> InputError:
    """Refuse by the row that is most like a header. `openings` has each delimiter's first rows."""
    rows = [(delimiter, row) for delimiter, each in openings.items() for row in each if any(row)]
    if not rows:
        return InputError(f"{source} is empty.")
    _, likeliest = min(rows, key=lambda pair: (len(columns.missing(pair[1])), -len(pair[1])))
    if len(columns.missing(likeliest)) == 1 or any(columns.mapping.values()):
        return missing_columns(columns.missing(likeliest), likeliest, columns, source)
    firsts = [(delimiter, next(filter(any, each), ())) for delimiter, each in openings.items()]
    delimiter, first = max(firsts, key=lambda pair: len(pair[1]))
    return InputError(
        f"{source} has no header that names the image and the question. It starts with "
        f"{delimiter.join(first)[:200]!r}. If that is a question, add a first line that names its "
        f"columns, such as {delimiter.join(['image', 'question', 'answer'])!r}. If it is the "
        "header, pass `columns={'image': 'NAME', 'question': 'NAME', 'answer': 'NAME'}`."
    )
