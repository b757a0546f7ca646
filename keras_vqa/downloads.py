"""Downloading from Hugging Face, for backbones and runs alike."""

import errno
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_vqa.console import is_silenced

HUB = "hf://"

_SHOWN_CHARACTERS = 1000


def download_file(repository: str, revision: str, name: str) -> Path:
    """One file in the hub's cache. The folder that it is in is named for its commit."""
    from huggingface_hub import hf_hub_download

    return _fetch(hf_hub_download, repo_id=repository, revision=revision or None, filename=name)


def download_files(repository: str, revision: str, patterns: list[str]) -> Path:
    """The folder in the hub's cache that holds the files that match."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    quiet = {"disable": True} if is_silenced() else {}

    class LateBar(tqdm):
        """Shows only for a download, since the hub also draws one for files that it has."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"delay": 2} | quiet)

    return _fetch(
        snapshot_download,
        repo_id=repository,
        revision=revision or None,
        allow_patterns=patterns,
        tqdm_class=LateBar,
    )


def reason_for(error: BaseException) -> str:
    """Another library's message, on one line."""
    return " ".join(str(error).split())[:_SHOWN_CHARACTERS] or repr(error)


def access_cure(error: Exception, repository: str) -> str | None:
    """What to do about a gated repository, or a cache that cannot be written; otherwise None."""
    from huggingface_hub.errors import GatedRepoError

    if isinstance(error, GatedRepoError):
        page = f"https://huggingface.co/{repository}"
        return f"Accept its terms at {page}, and set HF_TOKEN to your access token."
    if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
        return "Set the environment variable HF_HOME to a folder that you can write to."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space, or set the environment variable HF_HOME to another disk."
    return None


def _fetch(download: Callable[..., Any], **options: Any) -> Path:
    try:
        return Path(download(**options))
    except Exception as error:
        # The hub turns to its cache after every failure to connect but a proxy's refusal,
        # whose class comes from the HTTP library of the hub's version.
        if type(error).__name__ != "ProxyError":
            raise
        try:
            return Path(download(**options, local_files_only=True))
        except OSError:
            raise ConnectionError(f"The proxy refused the download: {error}") from error
