"""Finding a backbone's files: in its folder, or at one revision on Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.downloads import HUB, access_cure, download_file, download_files, reason_for
from keras_vqa.errors import InputError

_FILES = ["*.json", "*.safetensors", "*.weights.h5", "spiece.model", "tokenizer.model"]


def pinned(encoder: EncoderId) -> EncoderId:
    """A hub backbone with the commit that its name stands for now, or did when last online."""
    encoder = replace(encoder, companion=encoder.companion and pinned(encoder.companion))
    if not encoder.name.startswith(HUB) or len(encoder.revision) == 40:
        return encoder
    return replace(encoder, revision=_hub_config(encoder).parent.name)


def backbone_config(encoder: EncoderId) -> Path | None:
    """Its config.json, if it has one, without a download of its weights."""
    if encoder.name.startswith(HUB):
        return _hub_config(encoder)
    config = Path(encoder.folder, "config.json")
    return config if encoder.folder and config.exists() else None


def _hub_config(encoder: EncoderId) -> Path:
    with loading(encoder):
        return download_file(encoder.name.removeprefix(HUB), encoder.revision, "config.json")


def backbone_folder(encoder: EncoderId) -> Path | None:
    """The folder with its files, downloaded if need be. None if it is not ours to fetch."""
    if encoder.folder:
        if encoder.name != EncoderId.of_backbone(encoder.folder, encoder.resolution, 0).name:
            raise InputError(f"The backbone {encoder} has changed or moved. Put it back.")
        return Path(encoder.folder)
    if encoder.name.startswith("local-"):
        raise InputError(
            "This run's backbone was a folder on its owner's machine, which is not published with "
            "it. Give `features` that were made with that backbone."
        )
    if not encoder.name.startswith(HUB):
        return None
    with loading(encoder):
        return download_files(encoder.name.removeprefix(HUB), pinned(encoder).revision, _FILES)


@contextmanager
def loading(encoder: EncoderId) -> Iterator[None]:
    """Turn a failure to fetch or build a backbone into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub and converter raises its own kinds.
        raise InputError(
            f"The backbone {encoder.folder or encoder.name} cannot be loaded: {reason_for(error)}\n"
            + _cure(error, encoder)
        ) from error


def _cure(error: Exception, encoder: EncoderId) -> str:
    if encoder.name.startswith(HUB):
        if cure := access_cure(error, encoder.name.removeprefix(HUB)):
            return cure
        if isinstance(error, FileNotFoundError | ConnectionError):
            return (
                "Its files are downloaded on first use. Run this once with a connection to "
                "Hugging Face, or give a folder that holds them as the backbone."
            )
    return (
        f"Choose one of {', '.join(BACKBONES)}, a keras-hub preset such as hf://owner/name, "
        "or a folder. A backbone is downloaded on first use."
    )
