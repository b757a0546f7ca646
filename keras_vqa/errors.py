"""The error for a user's mistake, and help in wording it."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cure."""


def describe(error: Exception) -> str:
    """An error in words: the file and the reason, without Python's `[Errno 13]`."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def listing(items: Iterable[object], limit: int = 10, separator: str = ", ") -> str:
    """Join the first `limit` items and count the rest."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - limit:,} more"] if len(names) > limit else []
    return separator.join(names[:limit] + rest)


def check_format_version(found: int, supported: int, source: object) -> None:
    """Refuse a file from a later version."""
    if found > supported:
        raise InputError(
            f"{source} has format version {found}, and this keras-vqa reads up to "
            f"{supported}. Upgrade keras-vqa."
        )
