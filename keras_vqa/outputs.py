"""What may be written where. Every command asks here before its work starts.

A command replaces only what the same kind of command wrote, known by its content. Anything else
needs `overwrite=True`. An input, and a run's own files, are never replaced.
"""

import csv
import hashlib
import io
import json
import mimetypes
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike, followed

__all__ = ["EXPORT_MARK", "EXPORT_RUNTIME", "PICTURE_MARK", "check_output", "is_run"]

PICTURE_MARK = "Drawn by keras-vqa"  # In a picture's metadata.
EXPORT_MARK = "exported_by_keras_vqa"  # The name of an attribute in a SavedModel.
EXPORT_RUNTIME = "vqa_runtime"  # The package beside a portable export's ask.py.

_RUN_FILES = (
    *("run.json", "words.json", "answers.json", "model.keras"),
    *("checkpoint.npz", "history.csv", "scores.json", "trained_on.npz", "last.keras"),
    "private.json",
)
_RESULT_KEYS = ({"question_id", "answer"}, {"image", "answer"}, {"qa_id", "question", "candidates"})
_READ_FROM_FOLDERS = re.compile(
    r"metadata\.(csv|jsonl)|.*\.(npy|npz|tsv|tsv\.gz|parquet|dcm|hei[cf]|jfif)"
)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _head(path: Path, size: int = 2**16) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _header(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return next(csv.reader(file), [])


def _describes_run(folder: Path) -> bool:
    return {"format_version", "settings"} <= set(_json(folder / "run.json"))


def _is_imported_store(path: Path) -> bool:
    import h5py  # Slow to import, for `--help`.

    with h5py.File(path, "r") as file:
        if file.attrs["format"] != "keras-vqa features":
            raise ValueError("Not a feature store")
        return not json.loads(file.attrs["encoder"])["resolution"]


def _is_results(path: Path) -> bool:
    """Only as they were written: predictions that someone has corrected are their work."""
    if _head(path, 1) == b"[":
        entries = _json(path)
        rewritten = json.dumps(entries, ensure_ascii=False) + "\n"
        is_untouched = rewritten == path.read_text("utf-8")
        return is_untouched and all(set(entry) in _RESULT_KEYS for entry in entries)
    ending = r"prediction_\d+,(?:new_)*confidence_\d+(,(?:new_)*sure,(?:new_)*warnings)?$"
    if not (found := re.search(ending, ",".join(_header(path)))):
        return False
    text, copy = path.read_bytes().decode(), io.StringIO()
    header, *rows = csv.reader(io.StringIO(text[1:], newline=""))
    csv.writer(copy).writerows([header, *rows])
    # A spreadsheet saves 0.7500 as 0.75.
    confidences = (row[-3 if found[1] else -1] for row in rows)
    is_rounded = all(re.fullmatch(r"([01]\.\d{4})?", cell) for cell in confidences)
    return is_rounded and "\ufeff" + copy.getvalue() == text


def _is_report(path: Path) -> bool:
    return bool(re.search(rb"default-src 'none'.*: error report</title>", _head(path), re.DOTALL))


def _is_picture(path: Path) -> bool:
    return PICTURE_MARK.encode() in _head(path, 2**24)  # A PDF has its metadata at the end.


def _is_export(folder: Path) -> bool:
    graph = (folder / "saved_model.pb").read_bytes()
    is_unmarked = all(name in graph for name in (b"from_features", b"serving_default", b"question"))
    return EXPORT_MARK.encode() in graph or is_unmarked  # Version 0.3 left no mark.


def _is_portable_export(folder: Path) -> bool:
    """Only as it was written: a script that someone has changed is their work."""
    description = _json(folder / "export.json")
    return description["exported_by"].startswith("keras-vqa") and all(
        hashlib.sha256((folder / name).read_bytes()).hexdigest() == digest
        for name, digest in description["files"].items()
        if digest and (folder / name).exists()
    )


def _is_from_search(path: Path) -> bool:
    return any(path.parent.glob("*-*/oracle.json")) and {"epochs", "seed"} <= set(_json(path))


def _is_from_study(path: Path) -> bool:
    if path.suffix == ".csv":
        return _header(path)[:2] in (["variant", "seeds"], ["variant", "seed"])
    if _is_picture(path):
        return True
    return b"Matplotlib" in _head(path) and _is_from_study(path.with_name("runs.csv"))  # By 0.3.


@dataclass(frozen=True)
class _Kind:
    """One kind of output.

    Attributes:
        is_ours: Tells it by its content. It may raise on anything else.
        suffixes: For a file, those that say its format.
        files: For a folder, patterns for all that the command replaces in it.
        shares_folder: Whether other files may lie beside those. `is_ours` then takes each file.
    """

    name: str
    is_ours: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    shares_folder: bool = False

    def recognises(self, path: Path) -> bool:
        try:
            return self.is_ours(path)
        except (OSError, ValueError, LookupError, TypeError, csv.Error):
            return False


_KINDS = {
    "run": _Kind("a run", _describes_run, files=_RUN_FILES),
    "extracted-store": _Kind("a store of extracted features", lambda p: not _is_imported_store(p)),
    "imported-store": _Kind("a store of imported features", _is_imported_store),
    "results": _Kind("a file of predictions", _is_results, (".json", ".csv")),
    "report": _Kind("a report", _is_report, (".html", ".htm")),
    "picture": _Kind(
        "a picture of an answer", _is_picture, (".png", ".jpg", ".jpeg", ".svg", ".pdf")
    ),
    "export": _Kind(
        "an exported run",
        _is_export,
        files=("saved_model.pb", "fingerprint.pb", "variables/variables.*"),
    ),
    "portable-export": _Kind(
        "an ONNX or LiteRT export as keras-vqa leaves it",
        _is_portable_export,
        files=("export.json", "ask.py", "requirements.txt", "tokenizer.json", "*.onnx", "*.tflite"),
    ),
    "search": _Kind("a search's result", _is_from_search, files=("best.json",), shares_folder=True),
    "study": _Kind(
        "a study's table or plot",
        _is_from_study,
        files=("table.csv", "runs.csv", "curves.csv", "accuracy.png", "val_*.png"),
        shares_folder=True,
    ),
}


def is_run(folder: PathLike) -> bool:
    """Whether the folder's run.json is one that this package wrote."""
    return _KINDS["run"].recognises(Path(folder))


def check_output(
    path: PathLike, kind: str, *, inputs: Iterable[Any] = (), overwrite: bool = False
) -> Path:
    """Refuse an output that would destroy something, or that cannot be written.

    Args:
        kind: A file's is `results`, `report`, `picture`, `extracted-store` or `imported-store`.
            A folder's is `run`, `export`, `portable-export`, `search` or `study`.
        inputs: The files and folders that the command reads. Lists may nest, and what is not a
            path is passed over, so a function can hand on its arguments as they came.
        overwrite: Replace what this kind of command did not write.

    Returns:
        The path to write: for a symbolic link, its target.
    """
    if Path(path).parts[:1] == ("hf:",):
        raise InputError("Nothing is written to hf://. Write to a local path, and upload that.")
    wanted, target, read = _KINDS[kind], followed(path), _paths(inputs)
    if wanted.files:
        _check_writable(path, target, is_folder=True)
        _refuse_input(target, read)
        replaced = [file for pattern in wanted.files for file in sorted(target.glob(pattern))]
    else:
        _refuse_input(target, read)
        _refuse_run_file(target)
        _check_writable(path, target, is_folder=False)
        if wanted.suffixes and Path(path).suffix.lower() not in wanted.suffixes:
            endings = f"{', '.join(wanted.suffixes[:-1])} or {wanted.suffixes[-1]}"
            raise InputError(f"The name of {wanted.name} must end in {endings}. Received: {path}")
        replaced = [target] if target.exists() and target.stat().st_size else []
    for file in replaced:
        _refuse_input(file, read)
    if wanted.files and not wanted.shares_folder:
        if not overwrite and any(target.glob("[!.]*")) and not wanted.recognises(target):
            raise InputError(
                f"{path} holds other files, and is not {wanted.name}. Choose a new or empty "
                "folder, or pass `overwrite=True` to write among them."
            )
        return target
    for file in (file for file in replaced if not wanted.recognises(file)):
        _refuse_input(file, read, within_folders=True)
        if not overwrite:
            found = next((k.name for k in _KINDS.values() if k.recognises(file)), None)
            what = f"is {found}, not" if found else "exists, and is not"
            raise InputError(
                f"{file} {what} {wanted.name} as keras-vqa leaves it. Choose another "
                f"{'folder' if wanted.files else 'name'}, or pass `overwrite=True` to replace it."
            )
    return target


def _paths(inputs: Iterable[Any]) -> list[Path]:
    paths = []
    for each in inputs:
        if isinstance(each, str | os.PathLike):
            paths.append(Path(each))
        elif isinstance(each, list | tuple):
            paths += _paths(each)
    return paths


def _refuse_input(target: Path, inputs: list[Path], within_folders: bool = False) -> None:
    if not target.exists():
        return
    places = [target]
    is_photo = (mimetypes.guess_type(target.name)[0] or "").startswith("image/")
    if within_folders and (is_photo or _READ_FROM_FOLDERS.fullmatch(target.name.lower())):
        places += target.resolve().parents
    # Unlike `Path.exists`, this takes a source's name that is no valid path.
    existing = filter(os.path.exists, inputs)
    if any(place.samefile(each) for each in existing for place in places):
        raise InputError(f"{target} is one of the inputs. Write somewhere else.")


def _refuse_run_file(target: Path) -> None:
    if target.name.lower() in _RUN_FILES and is_run(target.parent):
        raise InputError(
            f"{target} is one of a run's own files ({listing(_RUN_FILES)}). Choose another name."
        )


def _check_writable(path: PathLike, target: Path, is_folder: bool) -> None:
    if target.exists() and not (target.is_dir() if is_folder else target.is_file()):
        found = "a folder" if target.is_dir() else "a file" if target.is_file() else "a device"
        raise InputError(f"{path} is {found}. Name a {'folder' if is_folder else 'file'} to write.")
    folder = target.absolute() if is_folder else target.absolute().parent
    nearest = next((each for each in (folder, *folder.parents) if each.exists()), folder)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        reason = "is read-only" if nearest.is_dir() else "is not a folder"
        raise InputError(f"{path} cannot be written: {nearest} {reason}. Write somewhere else.")
