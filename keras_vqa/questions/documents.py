"""Turning a file into bytes, text or parsed JSON."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

import chardet

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.questions.benchmarks import compact_vote

# What Excel and Notepad write, in every region.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = [
    "mac-roman",
    "gb18030",
    "big5",
    *(f"cp{n}" for n in (874, 932, 949, *range(1250, 1258))),
]


def read_bytes(path: PathLike) -> bytes:
    try:
        content = Path(path).read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}"
        ) from None


def decode(content: bytes, source: PathLike) -> str:
    encoding = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        compat_names=False,
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{source} is not text. Save it as CSV (UTF-8), JSON or .xlsx.")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is cut off or damaged at byte {error.start:,}.") from None
    if encoding not in _UNICODE:
        at = found.start() if (found := re.search(r"[^\0-\x7f]", text)) else 0
        sample = text[max(0, at - 12) : at + 12]
        note(
            f"{source} does not say what code page it is in. As {encoding}, it reads "
            f"{sample!r}. Save it as CSV (UTF-8) if that is wrong."
        )
    return text.lstrip("\ufeff")


def parse_json(text: str, source: PathLike) -> Any:
    """A JSON document, or the list of the records in JSON Lines."""
    # Decimals stay as typed. pandas writes 12 as 12.0, and an empty cell as NaN.
    decoder = json.JSONDecoder(
        object_hook=compact_vote,
        parse_float=lambda number: number.removesuffix(".0"),
        parse_constant=lambda _: None,
    )
    documents, position = [], 0
    try:
        while (position := _skip_space(text, position)) < len(text):
            document, position = decoder.raw_decode(text, position)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: broken JSON ({error.msg}).") from None
    return documents[0] if len(documents) == 1 else documents


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path), path)


def read_json(path: PathLike) -> Any:
    return parse_json(read_text(path), path)
