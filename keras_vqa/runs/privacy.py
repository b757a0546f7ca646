"""What of a run is published with it, and what stays with its owner."""

import json
from pathlib import Path
from typing import Any

from keras_vqa.backbones import BACKBONES
from keras_vqa.files import write_json

PRIVATE_FILE = "private.json"
NEEDED_FILES = ("run.json", "words.json", "answers.json", "model.keras")  # To answer.
PUBLISHED_FILES = (*NEEDED_FILES, "history.csv", "README.md")
# All else that a command writes into a run's folder unasked.
WITHHELD_FILES = (
    *(PRIVATE_FILE, "trained_on.npz", "scores.json", "checkpoint.npz", "last.keras"),
    *("report.html", "picture.png", "saved_model", "tensorboard"),
)

Json = dict[str, Any]


def set_private_aside(run: Json, folder: Path) -> Json:
    """run.json's content without example questions and local paths, which get their own file."""
    public = run | {"examples": [], "encoder": _without_folders(run["encoder"])}
    has_folders = public["encoder"] != run["encoder"]
    public["settings"] = run["settings"] | {
        key: "local"
        for key, value in run["settings"].items()
        if key.startswith("backbone.") and _is_path(value, has_folders)
    }
    if private := _difference(run, public):
        write_json(folder / PRIVATE_FILE, private)
    else:
        (folder / PRIVATE_FILE).unlink(missing_ok=True)
    return public


def with_private(run: Json, folder: Path) -> Json:
    """run.json's content with what was set aside, if the folder has it."""
    file = folder / PRIVATE_FILE
    return _merged(run, json.loads(file.read_bytes())) if file.exists() else run


def _without_folders(encoder: Json) -> Json:
    inner = {key: _without_folders(x) for key, x in encoder.items() if isinstance(x, dict)}
    return encoder | inner | {"folder": ""}


def _is_path(value: Any, has_folders: bool) -> bool:
    """A bare name may be a folder's too, but only if a backbone came from one."""
    if not isinstance(value, str) or not value or "://" in value or value in BACKBONES:
        return False
    return has_folders or Path(value).name != value


def _difference(whole: Json, part: Json) -> Json:
    return {
        key: _difference(value, part[key]) if isinstance(value, dict) else value
        for key, value in whole.items()
        if value != part[key]
    }


def _merged(part: Any, rest: Any) -> Any:
    if not isinstance(part, dict):
        return rest
    return part | {key: _merged(part.get(key), value) for key, value in dict(rest).items()}
