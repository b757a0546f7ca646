"""A data set's folder: its files of questions, and what their names say."""

import os
import re
from pathlib import Path

from keras_vqa.errors import InputError
from keras_vqa.questions.rows import Origin
from keras_vqa.questions.splits import plain_kind, split_kind

_METADATA = re.compile(r"metadata\.(?:csv|jsonl?|parquet)(?:\.gz)?", re.IGNORECASE)
_SHARD = re.compile(r"(.+?)-\d+-of-\d+.*")
_NAMELESS = re.compile(r"(?:part|data)?[\d_-]+(?:of.*)?\.parquet")


def question_files(folder: Path) -> list[Path]:
    """The metadata files under `folder`, or else its Parquet files. Hidden ones are left out."""
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if _METADATA.fullmatch(name) or (name.lower().endswith(".parquet") and name[0] != ".")
        ]
    if not found:
        raise InputError(
            f"{folder} is a folder with no Parquet files and no metadata.csv or metadata.jsonl. "
            "Give the file that holds the questions."
        )
    return sorted([path for path in found if _METADATA.fullmatch(path.name)] or found)


def origin_of(path: Path, root: Path | None = None) -> Origin:
    """The split that a file's place names, and where its photos may lie.

    Args:
        root: The folder that was given, if the file was found in one. A file that was given by
            itself is marked only if it is a shard or a metadata file, whose names are a convention.
    """
    folder = _absolute(path).parent
    is_metadata, shard = _METADATA.fullmatch(path.name), _SHARD.fullmatch(path.stem)
    inner = path.relative_to(root).parts[:-1] if root else ()
    names = [shard[1] if shard else path.stem, *reversed(inner)] if root or shard else []
    split = next(filter(split_kind, names), "")
    own = _absolute(root).name if root else folder.name
    if not split and (is_metadata or _NAMELESS.fullmatch(path.name)) and plain_kind(own):
        split, inner = own, (own, *inner)
    if not split and root and shard and not _NAMELESS.fullmatch(path.name):
        split = shard[1]  # Such as `challenge`, which is not to be taken for train.
    folders = {folder: "/".join(inner)}
    if path.suffix.lower() == ".parquet" and not is_metadata:
        folders[folder.parent] = ""  # Shards often lie in data/, beside images/.
    return Origin(split, folders)


def _absolute(path: Path) -> Path:
    """Links are not followed: in Hugging Face's cache they lead to files without names."""
    return Path(os.path.abspath(path))  # noqa: PTH100
