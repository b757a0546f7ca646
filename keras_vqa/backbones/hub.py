"""Finding an encoder's files: in its folder, or at one revision on Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.errors import InputError

_HUB = "hf://"
_FILES = ["*.json", "*.safetensors", "*.weights.h5", "spiece.model"]


def pinned(encoder: EncoderId) -> EncoderId:
    """A hub encoder with the commit that its name stands for now, or did when last online."""
    if not encoder.name.startswith(_HUB) or len(encoder.revision) == 40:
        return encoder
    from huggingface_hub import hf_hub_download

    with loading(encoder):
        repository, revision = encoder.name.removeprefix(_HUB), encoder.revision or None
        config = hf_hub_download(repository, "config.json", revision=revision)
    return replace(encoder, revision=Path(config).parent.name)


def encoder_folder(encoder: EncoderId) -> Path | None:
    """The folder with its files, downloaded if need be. None if it is not ours to fetch."""
    if encoder.folder:
        if encoder != EncoderId.of_backbone(encoder.folder, encoder.resolution, encoder.grid):
            raise InputError(f"The encoder {encoder} has changed or moved. Put it back.")
        return Path(encoder.folder)
    if not encoder.name.startswith(_HUB):
        return None
    from huggingface_hub import snapshot_download

    repository, revision = encoder.name.removeprefix(_HUB), pinned(encoder).revision
    fetch = partial(snapshot_download, repository, revision=revision, allow_patterns=_FILES)
    with suppress(OSError):  # A commit never changes, so a downloaded one needs no connection.
        folder = Path(fetch(local_files_only=True))
        if any((folder / name).exists() for name in ("model.safetensors", "model.weights.h5")):
            return folder
    with loading(encoder):
        return Path(fetch())


@contextmanager
def loading(encoder: EncoderId) -> Iterator[None]:
    """Turn a failure to fetch or build an encoder into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub and converter raises its own kinds.
        reason = str(error).strip().splitlines()[0] if str(error).strip() else repr(error)
        raise InputError(
            f"The image encoder {encoder.folder or encoder.name} cannot be loaded: {reason}\n"
            f"Choose one of {', '.join(BACKBONES)}, a keras-hub preset such as hf://owner/name, "
            "or a folder. An encoder is downloaded on first use."
        ) from error
