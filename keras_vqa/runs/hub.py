"""Runs on the Hugging Face Hub, named `hf://owner/name[@revision]`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from keras_vqa.downloads import HUB, access_cure, download_file, download_files, reason_for
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.outputs import is_run
from keras_vqa.runs.privacy import NEEDED_FILES, PRIVATE_FILE

# The others serve `report`, `evaluate` and `serve`, where the owner has published them.
_DOWNLOADED = [*NEEDED_FILES, "history.csv", "scores.json", "trained_on.npz", PRIVATE_FILE]
# A `Path` keeps one of the two slashes, and on Windows turns them all round.
_PREFIX = re.compile(r"hf:/+")
_NAME = re.compile(r"([\w.-]+/[\w.-]+)(?:@(\S+?))?/?")


class HubName(NamedTuple):
    """A repository as `owner/name`, and a branch, tag or commit; empty for the latest."""

    repository: str
    revision: str = ""

    def __str__(self) -> str:
        return HUB + self.repository + (f"@{self.revision}" if self.revision else "")


def hub_name(path: PathLike) -> HubName | None:
    """What `hf://owner/name[@revision]` names, also as a `Path`. None for a local folder."""
    text = os.fspath(path).replace("\\", "/")
    if not (prefix := _PREFIX.match(text)):
        return None
    if not (parts := _NAME.fullmatch(rest := text[prefix.end() :])):
        raise InputError(
            f"A run on the Hub is named {HUB}owner/name or {HUB}owner/name@revision. "
            f"Received: {HUB}{rest}"
        )
    return HubName(parts[1], parts[2] or "")


def run_name(path: PathLike) -> str:
    """What to call a run in messages."""
    return str(hub_name(path) or Path(path))


def local_folder(path: PathLike) -> Path:
    """A run's folder. One on the Hub is downloaded to the Hub's cache, and is only for reading."""
    if (name := hub_name(path)) is None:
        return Path(path)
    try:
        # By itself first, so that the weights of what is not a run are never fetched.
        folder = download_file(*name, "run.json").parent
        if is_run(folder):
            folder = download_files(name.repository, folder.name, _DOWNLOADED)
    except Exception as error:  # The hub raises its own kinds, and its HTTP library's.
        raise InputError(_explain(error, name)) from error
    if not is_run(folder):
        raise InputError(f"{name} is not a keras-vqa run: its run.json is another program's.")
    if missing := [file for file in NEEDED_FILES if not (folder / file).exists()]:
        raise InputError(
            f"{name} lacks {', '.join(missing)}. Either a download was cut short and needs a "
            "connection to finish, or the run was uploaded in part."
        )
    return folder


def _explain(error: Exception, name: HubName) -> str:
    from huggingface_hub import errors

    if cure := access_cure(error, name.repository):
        return f"{name} cannot be downloaded: {reason_for(error)}\n{cure}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{name} was not found on the Hugging Face Hub. Check its spelling. If it is private, "
            "set HF_TOKEN to an access token that may read it."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{HUB}{name.repository} has no branch, tag or commit {name.revision!r}."
    if isinstance(error, errors.LocalEntryNotFoundError | ConnectionError):
        return (
            f"{name} has not been downloaded, and the Hugging Face Hub cannot be reached "
            f"({reason_for(error.__cause__ or error)}). Run this once with a connection, or give a "
            "run's folder."
        )
    if isinstance(error, errors.EntryNotFoundError):
        return f"{name} is not a keras-vqa run: it has no run.json at its top level."
    return f"{name} cannot be downloaded: {reason_for(error)}"
