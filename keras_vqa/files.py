"""Writing files so that a crash never leaves half of one."""

import errno
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_vqa.errors import InputError

PathLike = str | os.PathLike[str]

_DISK_FULL = (
    "The disk is full. What was saved before is whole. "
    "Free some space and run the same command again"
)

_drafts: set[Path] = set()


def cache_folder() -> Path:
    """Where encoded photos are kept between runs."""
    import platformdirs  # A portable export has a copy of this file, and no cache.

    return platformdirs.user_cache_path("keras-vqa")


def as_paths(paths: PathLike | Sequence[PathLike] | None) -> list[PathLike]:
    """One path, several or none, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())


def followed(path: PathLike) -> Path:
    """Where writing to `path` goes: a symbolic link's target, so that the link stays."""
    return Path(os.path.realpath(path) if Path(path).is_symlink() else path)


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`. A file or folder left there is removed afterwards."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last because Keras and NumPy choose the format by it.
    draft = target.parent / f".{target.stem}.{os.getpid()}.partial{target.suffix}"
    remove(draft)  # In a container, a killed process can have had the same id.
    _drafts.add(draft)
    try:
        yield draft
    finally:
        remove(draft)
        _drafts.discard(draft)


def remove_drafts() -> None:
    """For a process that ends without leaving its `drafting` blocks."""
    for draft in list(_drafts):
        remove(draft)


def remove(path: Path) -> None:
    """Remove a file, link or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    target = followed(path)
    with explaining_full_disk(target), drafting(target) as temporary:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        move(temporary, target)


def move(source: Path, target: Path) -> None:
    """Give `source` the name `target`, in one step."""
    try:
        source.replace(target)
    except PermissionError as error:  # Windows replaces no file that is open.
        cure = "If a program such as Excel has it open, close it and run the same command again"
        raise PermissionError(errno.EACCES, f"Cannot replace it. {cure}", str(target)) from error


@contextmanager
def explaining_full_disk(target: PathLike) -> Iterator[None]:
    """Give any library's error for a full disk the name of `target`, and a cure."""
    try:
        yield
    except Exception as error:
        code, text = getattr(error, "errno", None), str(error)  # TensorFlow's have only text.
        is_full = any(code == n or os.strerror(n) in text for n in (errno.ENOSPC, errno.EDQUOT))
        if not is_full or _DISK_FULL in text:
            raise
        raise disk_full(target) from error


def disk_full(target: PathLike) -> OSError:
    """The error for a write to `target` that found no room."""
    return OSError(errno.ENOSPC, _DISK_FULL, str(target))


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Make `folder` and keep other processes out of it, or say that it is `busy`."""
    import filelock  # Slow to import, for `--help`.

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(busy) from None
    with held:
        for leftover in folder.glob(".*.partial.*"):
            remove(leftover)
        yield


@contextmanager
def unfinished(path: PathLike) -> Iterator[Path]:
    """A hidden folder for the work towards `path`. It stays until the block succeeds."""
    folder = Path(path).with_name(f".{Path(path).name}.unfinished")
    with locked(folder, f"Another process is writing {path}."):
        try:
            yield folder
        except InputError:
            if not any(folder.glob("[!.]*")):  # There is nothing to go on from.
                shutil.rmtree(folder, ignore_errors=True)
            raise
    shutil.rmtree(folder)


def write_json(path: PathLike, content: Any, indent: int | None = 2) -> None:
    """Replace `path` with UTF-8 JSON."""
    with replacing(path) as temporary:
        text = json.dumps(content, indent=indent, ensure_ascii=False)
        temporary.write_text(text + "\n", encoding="utf-8")
