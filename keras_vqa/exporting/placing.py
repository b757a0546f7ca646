"""Giving a finished export its name."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keras_vqa.errors import InputError
from keras_vqa.files import drafting, move, remove
from keras_vqa.portable.description import DESCRIPTION_FILE, Description

# Nothing loads without one of these, so it goes first and comes last.
_KEYSTONES = ("saved_model.pb", DESCRIPTION_FILE)


@contextmanager
def placing(target: Path) -> Iterator[Path]:
    """Yield a hidden path, whose files become those of `target` if the block succeeds."""
    exists = target.exists()
    with drafting(target / "export" if exists else target) as draft:
        yield draft
        if exists:
            _move_in(draft, target)
        else:
            move(draft, target)


def _move_in(draft: Path, folder: Path) -> None:
    """Replace an export's files and no others, so that no graph meets another's weights."""
    # Not named as a draft, which would be swept away: after a kill it may be the only model.
    earlier = draft.with_name(draft.name.replace(".partial", ".earlier"))
    new = _files(draft)
    old = [name for name in _files(folder) if name in new]
    if Path(DESCRIPTION_FILE) in old:  # An export in another format, or with other graphs.
        with suppress(InputError):
            listed = Description.read(folder).files
            old = [name for name in _files(folder) if name in new or name.as_posix() in listed]
    moves = [(folder / name, earlier / name) for name in reversed(old)]
    for source, target in moves + [(draft / name, folder / name) for name in new]:
        target.parent.mkdir(parents=True, exist_ok=True)
        move(source, target)
    remove(earlier)


def _files(folder: Path) -> list[Path]:
    names = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return sorted(names, key=lambda name: name.name in _KEYSTONES)
