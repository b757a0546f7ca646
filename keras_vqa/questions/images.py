"""The photo that a cell names or holds, and the file that it is in."""

import base64
import binascii
import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.files import cache_folder, drafting
from keras_vqa.questions.cells import nested, parsed, text, whole
from keras_vqa.questions.records import QuestionSet
from keras_vqa.questions.rows import Origin

# A data URL, or the first bytes of a JPEG, PNG, WebP or GIF file in base64.
_BASE64 = re.compile(r"data:image/[\w.+-]+;base64,|(?=(?:/9j/|iVBORw0K|UklGR|R0lGOD)[\w+/]{40})")
_NAME_FIELDS = ("path", "file_name", "filename", "url", "src")


class Embedded(str):
    """The id of a photo that came inside its table, and now lies in the cache at `path`."""

    path: Path


def _embedded_folder() -> Path:
    return cache_folder() / "embedded"


def has_embedded_photos(questions: QuestionSet) -> bool:
    """Whether every photo came inside the questions' files, so that no folder has it."""
    photos, folder = questions.photos, _embedded_folder()
    return bool(photos) and all(
        image in photos and photos[image].is_relative_to(folder) for image in questions.images
    )


def _store(content: bytes, name: str | None = None) -> Embedded:
    digest = hashlib.sha256(content).hexdigest()
    path = _embedded_folder() / digest[:2] / digest
    if not path.is_file() or path.stat().st_size != len(content):
        with drafting(path) as draft:
            draft.write_bytes(content)
            draft.replace(path)
    # Data sets use one name, such as 0.jpg, for many photos.
    photo = Embedded(f"{digest[:16]}/{PureWindowsPath(name).name}" if name else digest[:16])
    photo.path = path
    return photo


def stored(value: Any) -> Any:
    """`value` in plain Python types, with every photo in it moved to the cache."""
    if isinstance(value, str):
        if not (start := _BASE64.match(value)):
            return value
        try:
            return _store(base64.b64decode(value[start.end() :]))
        except binascii.Error:
            raise InputError(f"A photo's base64 text is cut short: {value[:40]}...") from None
    if isinstance(value, dict):
        if isinstance(value.get("bytes"), bytes):
            return _store(value["bytes"], value.get("path"))
        return {key: stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [stored(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()  # Some writers of Parquet do not mark text as text.
        except UnicodeDecodeError:
            return _store(value)
    if hasattr(value, "getexif"):  # A Pillow image.
        file = io.BytesIO()
        kind = "TIFF" if value.mode in ("CMYK", "F", "I") else "PNG"
        value.save(file, kind, exif=value.getexif())
        return _store(file.getvalue(), getattr(value, "filename", None))
    if hasattr(value, "tolist"):  # NumPy. As a float, its float32 0.1 would be 0.100000001.
        is_float = getattr(value, "dtype", None) == "float32" and not value.shape
        return float(str(value)) if is_float else stored(value.tolist())
    return value


def images_in(value: Any, column: str) -> list[str]:
    """The ids of the photos in a cell."""
    value = stored(parsed(value))
    if isinstance(value, list):
        if len(value) > 1 and isinstance(value[0], list):
            raise InputError(f"The {column!r} cell holds an array. Give a file's name or bytes.")
        return [image for item in value for image in images_in(item, column)]
    if isinstance(value, dict):
        if not value.keys() & _NAME_FIELDS:
            raise nested(value, column, "image")
        return images_in(next(filter(None, map(value.get, _NAME_FIELDS)), None), column)
    if isinstance(value, Embedded):
        return [value]
    name = whole(text(value, column)).removeprefix("file://")
    return [name] if name else []


def locate(named: Iterable[tuple[Origin, str]]) -> dict[tuple[Origin, str], tuple[str, Path]]:
    """The id and file of each image that is embedded, or lies where its table says."""
    found: dict[tuple[Origin, str], tuple[str, Path]] = {}
    by_origin = defaultdict(list)
    for origin, image in dict.fromkeys(named):
        if isinstance(image, Embedded):
            found[origin, image] = str(image), image.path
        else:
            by_origin[origin].append(image)
    for origin, images in by_origin.items():
        paths = [image.replace("\\", "/") for image in images]
        for folder, prefix in origin.folders.items():
            # Unlike `Path.is_file`, this takes a name that is no valid path.
            if any(os.path.isfile(f"{folder}/{p}" if p[0] != "/" else p) for p in paths):  # noqa: PTH113
                for image, path in zip(images, paths, strict=True):
                    name = Path(prefix, path).as_posix() if prefix else image
                    found[origin, image] = name, folder / path
                break
    return found


def with_distinct_images(sets: Sequence[QuestionSet]) -> list[QuestionSet]:
    """The sets, with an id that means another file in each of them replaced by the file's path."""
    files = defaultdict(set)
    for each in sets:
        for image, path in each.photos.items():
            files[image].add(path)
    shared = {
        i for i, paths in files.items() if len(paths) > 1 and len(set(map(Path.resolve, paths))) > 1
    }

    def renamed(each: QuestionSet) -> QuestionSet:
        names = {image: each.photos[image].as_posix() for image in shared & each.photos.keys()}
        return replace(
            each,
            questions=[replace(q, image=names[q.image]) if q.image in names else q for q in each],
            photos={names.get(image, image): path for image, path in each.photos.items()},
        )

    return [renamed(each) if shared else each for each in sets]
