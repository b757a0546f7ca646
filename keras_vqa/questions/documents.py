"""Turning a file into bytes, text or parsed JSON."""

import json
from typing import Any

import chardet

from keras_vqa.compression import open_file
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.questions.benchmarks import compact_vote


def read_bytes(path: PathLike, size: int = -1) -> bytes:
    """A file's content, or its first `size` bytes, gzipped or not."""
    try:
        with open_file(path) as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None


def decode(content: bytes, source: PathLike) -> str:
    """Text, in the encoding that chardet finds."""
    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{source} is not text. Save it as CSV (UTF-8), JSON, Parquet or .xlsx.")
    if not encoding.startswith(("ascii", "utf")):
        note(f"{source} is read as {encoding}. If its letters come out wrong, save it as UTF-8.")
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is cut off or damaged at byte {error.start:,}.") from None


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
    """A text file's content, gzipped or not."""
    return decode(read_bytes(path), path)


def read_json(path: PathLike) -> Any:
    """A JSON or JSON Lines file, parsed."""
    return parse_json(read_text(path), path)
