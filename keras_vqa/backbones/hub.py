"""Finding a backbone's files: in its folder, or at one revision on Hugging Face."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.console import is_silenced
from keras_vqa.errors import InputError

_HUB = "hf://"
_FILES = ["*.json", "*.safetensors", "*.weights.h5", "spiece.model"]
_SHOWN_CHARACTERS = 1000


def pinned(encoder: EncoderId) -> EncoderId:
    """A hub backbone with the commit that its name stands for now, or did when last online."""
    if not encoder.name.startswith(_HUB) or len(encoder.revision) == 40:
        return encoder
    return replace(encoder, revision=_hub_config(encoder).parent.name)


def backbone_config(encoder: EncoderId) -> Path | None:
    """Its config.json, if it has one, without a download of its weights."""
    if encoder.name.startswith(_HUB):
        return _hub_config(encoder)
    config = Path(encoder.folder, "config.json")
    return config if encoder.folder and config.exists() else None


def _hub_config(encoder: EncoderId) -> Path:
    from huggingface_hub import hf_hub_download

    return _download(hf_hub_download, encoder, filename="config.json")


def backbone_folder(encoder: EncoderId) -> Path | None:
    """The folder with its files, downloaded if need be. None if it is not ours to fetch."""
    if encoder.folder:
        if encoder.name != EncoderId.of_backbone(encoder.folder, encoder.resolution, 0).name:
            raise InputError(f"The backbone {encoder} has changed or moved. Put it back.")
        return Path(encoder.folder)
    if not encoder.name.startswith(_HUB):
        return None
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    quiet = {"disable": True} if is_silenced() else {}

    class LateBar(tqdm):
        """Shows only for a download, since the hub also draws one for files that it has."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"delay": 2} | quiet)

    return _download(snapshot_download, pinned(encoder), allow_patterns=_FILES, tqdm_class=LateBar)


def _download(fetch: Callable[..., str], encoder: EncoderId, **options: Any) -> Path:
    options |= {"repo_id": encoder.name.removeprefix(_HUB), "revision": encoder.revision or None}
    with loading(encoder):
        try:
            return Path(fetch(**options))
        except Exception as error:
            # The hub turns to its cache after every failure to connect but a proxy's refusal,
            # whose class comes from the HTTP library of the hub's version.
            if type(error).__name__ != "ProxyError":
                raise
            try:
                return Path(fetch(**options, local_files_only=True))
            except OSError:
                raise ConnectionError(f"The proxy refused the download: {error}") from error


@contextmanager
def loading(encoder: EncoderId) -> Iterator[None]:
    """Turn a failure to fetch or build a backbone into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub and converter raises its own kinds.
        reason = " ".join(str(error).split())[:_SHOWN_CHARACTERS] or repr(error)
        raise InputError(
            f"The backbone {encoder.folder or encoder.name} cannot be loaded: {reason}\n"
            + _cure(error, encoder)
        ) from error


def _cure(error: Exception, encoder: EncoderId) -> str:
    if encoder.name.startswith(_HUB):
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError):
            page = f"https://huggingface.co/{encoder.name.removeprefix(_HUB)}"
            return f"Accept its terms at {page}, and set HF_TOKEN to your access token."
        if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            return "Set the environment variable HF_HOME to a folder that you can write to."
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return "Free some space, or set the environment variable HF_HOME to another disk."
        if isinstance(error, FileNotFoundError | ConnectionError):
            return (
                "Its files are downloaded on first use. Run this once with a connection to "
                "Hugging Face, or give a folder that holds them as the backbone."
            )
    return (
        f"Choose one of {', '.join(BACKBONES)}, a keras-hub preset such as hf://owner/name, "
        "or a folder. A backbone is downloaded on first use."
    )
