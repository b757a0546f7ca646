"""Turning a file into bytes, text or parsed JSON."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

import charset_normalizer

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.questions.benchmarks import compact_vote

# What Excel and Notepad write, one code page for each script.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949"]


def read_bytes(path: PathLike) -> bytes:
    try:
        content = Path(path).read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}"
        ) from None


def decode(content: bytes, source: PathLike) -> str:
    matches = charset_normalizer.from_bytes(content, threshold=100, cp_isolation=_ENCODINGS)
    # Valid UTF-8 is UTF-8, however odd its text looks.
    match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
    if match is None:
        raise InputError(f"{source} is not text. Save it as CSV (UTF-8), JSON or .xlsx.")
    if not match.encoding.startswith(("utf", "ascii")):
        sample = "".join(re.findall(r".{0,12}[^\0-\x7f].{0,12}", str(match))[:1])
        note(
            f"{source} does not say what code page it is in. As {match.encoding}, it reads "
            f"{sample!r}. Save it as CSV (UTF-8) if that is wrong."
        )
    return str(match).lstrip("\ufeff")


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


def read_json(path: PathLike) -> Any:
    return parse_json(decode(read_bytes(path), path), path)
