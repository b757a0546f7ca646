"""Bottom-up attention's TSV files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pybase64

from keras_vqa.compression import open_file
from keras_vqa.errors import InputError
from keras_vqa.features.importing.entries import Entry, Imported, from_array, relative_boxes
from keras_vqa.limits import MAX_FEATURE_BYTES


def tsv_entries(path: Path, width: int | None) -> Iterator[Entry]:
    """An image for each line."""
    with open_file(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_FEATURE_BYTES), b""), 1):
            if len(line) == MAX_FEATURE_BYTES:
                raise InputError(f"{path}, line {number} is too long for a bottom-up TSV file.")
            name = line[:256].split(b"\t")[0].decode("utf-8-sig", "replace").strip().strip('"')
            is_header = number == 1 and name in ("image_id", "img_id")
            if not (is_header or line.isspace()):
                yield Entry(f"{path}, line {number}", name[:80], partial(_load, line, width))


def _load(line: bytes, width: int | None) -> Imported:
    fields = line.split(b"\t", 5)  # Stops short of the long last field.
    if len(fields) == 6 and b"\t" in fields[5]:
        fields = line.split(b"\t")
    if len(fields) not in (6, 10):
        raise ValueError(f"it has {len(fields)} tab-separated fields, not 6")
    size = [float(field.strip(b'"')) for field in fields[1:3]]
    if len(fields) == 10:  # LXMERT's files give the height first, and add labels.
        size.reverse()
    count = int(fields[-3].strip(b'"'))
    boxes, features = _floats(fields[-2]), _floats(fields[-1])
    if count < 1 or len(boxes) != 4 * count or len(features) % count:
        raise ValueError(
            f"{len(boxes)} box and {len(features)} feature values do not fit {count} boxes"
        )
    regions = features.reshape(count, -1)
    return from_array(
        regions, relative_boxes(boxes.reshape(count, 4), *size), width or regions.shape[1]
    )


def _floats(field: bytes) -> np.ndarray:
    field = field.rstrip().strip(b'"')
    if field.startswith(b"b'"):  # The reference writer, run on Python 3.
        field = field[2:-1]
    return np.frombuffer(pybase64.b64decode(field, validate=True), "<f4")
