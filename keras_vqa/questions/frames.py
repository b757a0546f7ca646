"""Rows from Parquet files, and from tables in memory, which are known by their methods."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from keras_vqa.compression import open_file
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.questions.images import stored
from keras_vqa.questions.rows import Origin, Row, numbered

_BATCH_ROWS = 32  # Each may hold a photo of several megabytes.
_BUFFER_BYTES = 2**20


def parquet_rows(path: PathLike, origin: Origin) -> list[Row]:
    """The rows of a Parquet file, read a few at a time while its photos go to the cache."""
    import pyarrow
    import pyarrow.parquet

    try:
        with open_file(path) as stream:
            # Without a buffer, or with `pre_buffer`, a whole row group would be read at once.
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = described.get("info", {}).get("features") or {}
            batches = file.iter_batches(_BATCH_ROWS, use_threads=False)
            return numbered(_records(batches, features), origin)
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # The system's, such as a full disk.
            raise
        raise InputError(
            f"{path} is cut short or damaged ({str(error).strip()}). Download or write it again."
        ) from None


def is_frame(source: Any) -> bool:
    """Whether it is a table in memory, or such tables by split, rather than paths."""
    if isinstance(source, list | tuple):
        first = source[0] if source else None
        return isinstance(first, Mapping) and not hasattr(first, "with_format")
    methods = ("with_format", "iloc", "__arrow_c_stream__")
    return isinstance(source, Mapping) or any(hasattr(source, name) for name in methods)


def frame_rows(frame: Any, split: str = "") -> list[Row]:
    """The rows of a `datasets.Dataset`, a pandas frame, an Arrow table or a list of dicts."""
    if isinstance(frame, Mapping) and all(map(is_frame, frame.values())):  # As a `DatasetDict`.
        return [
            row._replace(place=f"{name}, {row.place}")
            for name, part in frame.items()
            for row in frame_rows(part, str(name))
        ]
    return numbered(_frame_records(frame), Origin(split, {Path.cwd(): ""}))


def _frame_records(frame: Any) -> Iterable[dict[str, Any]]:
    if isinstance(frame, list | tuple):
        return (stored({str(name): cell for name, cell in record.items()}) for record in frame)
    if isinstance(frame, Mapping):
        raise InputError("Give a dict of tables by split, or a list of dicts, one for each row.")
    if hasattr(frame, "with_format"):  # As Arrow, photos come as their bytes, undecoded.
        features = frame.features.to_dict() if frame.features else {}
        return _records(frame.with_format("arrow").iter(_BATCH_ROWS), features)
    if hasattr(frame, "iloc"):
        if named := [name for name in frame.index.names if name and name not in frame]:
            frame = frame.reset_index(named)
        columns = {
            str(name): [
                None if gap else stored(cell) for cell, gap in zip(c.array, c.isna(), strict=True)
            ]
            for name, c in frame.items()
        }
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    import pyarrow

    return _records(pyarrow.RecordBatchReader.from_stream(frame), {})


def _records(batches: Iterable[Any], features: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Arrow's rows, with the names in place of the numbers of Hugging Face's class labels."""
    labels = {column: names for column, kind in features.items() if (names := _label_names(kind))}
    for batch in batches:
        for at, field in enumerate(batch.schema):
            if field.type == "float32":  # As a Python float, its 0.1 would be 0.100000001.
                batch = batch.set_column(at, field.name, batch[at].cast("string").cast("float64"))
        for record in batch.to_pylist():
            for column in labels.keys() & record.keys():
                record[column] = _labelled(record[column], labels[column])
            yield {name: stored(cell) for name, cell in record.items()}


def _label_names(feature: Any) -> list[str] | None:
    if isinstance(feature, list) and feature:
        return _label_names(feature[0])
    if not isinstance(feature, dict):
        return None
    is_label = feature.get("_type") == "ClassLabel"
    return feature["names"] if is_label else _label_names(feature.get("feature"))


def _labelled(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_labelled(item, names) for item in value]
    return names[value] if value in range(len(names)) else None  # A hidden label is -1.
