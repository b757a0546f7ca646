"""Finding the photos under a folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from keras_vqa.console import note
from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike, as_paths
from keras_vqa.photos import formats
from keras_vqa.photos.index import ImageIndex, Location, Problem, spellings

Photos = PathLike | Sequence[PathLike] | Mapping[str, Path]

# One of these often lies beside each of 100,000 photos, so they are not opened.
_LABEL_SUFFIXES = frozenset({"txt", "json", "xml", "csv", "npy", "npz", "pt", "py", "pyc"})


class PhotoFolders:
    """The photos under one or more folders, or those that a mapping gives for image ids.

    A file counts as a photo by its suffix, or else by its content. Hidden files are left out.

    Attributes:
        index: Gives a photo's position by any spelling of its name.
        others: The `file_format` of each file that is not a photo.
    """

    def __init__(self, folders: Photos) -> None:
        self.others: dict[Path, str] = {}
        self.index: ImageIndex
        if isinstance(folders, Mapping):
            present = {name: Path(path) for name, path in folders.items() if Path(path).exists()}
            self._paths = list(present.values())
            self.index = _MappedIndex(list(present), folders)
            return
        roots = [Path(root) for root in as_paths(folders)]
        photos: list[tuple[Path, str]] = []
        others = []
        for root in dict.fromkeys(roots):
            count = len(photos)
            for name in sorted(_files(root)):
                suffix = name.rpartition(".")[2].lower()
                has_suffix = suffix in formats.PHOTO_SUFFIXES
                is_doubtful = not has_suffix and suffix not in _LABEL_SUFFIXES
                kind = formats.file_format(root / name) if is_doubtful else ""
                if has_suffix or formats.is_photo(kind):
                    photos.append((root, name))
                else:
                    others.append((root, name))
                    self.others[root / name] = kind
            if len(photos) == count:
                raise self._no_photos(root)
        self._paths = [root / name for root, name in photos]
        self.index = _FolderIndex(roots, photos, others, list(self.others.values()))

    def path(self, position: int) -> Path:
        """The file of the photo at a position in `index`."""
        return self._paths[position]

    def describe_others(self) -> str:
        """The files that are not photos, with pictures in other formats first."""
        ranked = sorted(self.others.items(), key=lambda item: not formats.is_other_picture(item[1]))
        return listing(f"{path} ({kind})" if kind else path for path, kind in ranked)

    def _no_photos(self, root: Path) -> InputError:
        message = f"{root} holds no {formats.PHOTO_FORMATS} photos."
        if self.others:
            message += f" It has {self.describe_others()}."
        if any(map(formats.is_other_picture, self.others.values())):
            message += " Convert the pictures to PNG or JPEG."
        return InputError(message)


def _files(folder: Path) -> Iterator[str]:
    """Paths of the files under `folder`, relative to it."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    for parent, children, names in os.walk(folder, onerror=_note_unreadable, followlinks=True):
        inner = Path(parent).relative_to(folder)
        above = {(folder / each).resolve() for each in (inner, *inner.parents)} if children else ()
        children[:] = [  # A link back to a folder above would never end.
            child
            for child in children
            if not child.startswith(".") and Path(parent, child).resolve() not in above
        ]
        prefix = f"{inner.as_posix()}/" if inner.parts else ""
        yield from (prefix + name for name in names if not name.startswith("."))


def _note_unreadable(error: OSError) -> None:
    note(f"The folder {error.filename} cannot be read: {error.strerror}. Its photos are left out.")


def _describe(
    roots: Sequence[Path], files: Sequence[tuple[Path, str]]
) -> tuple[list[str], str, list[Location]]:
    folders = {root: spellings(root) for root in roots}
    names = [name if len(roots) == 1 else (root / name).as_posix() for root, name in files]
    locations = [
        Location(position, folder, name)
        for position, (root, name) in enumerate(files)
        for folder in folders[root]
    ]
    return names, ", ".join(map(str, roots)), locations


class _FolderIndex(ImageIndex):
    """Also knows the files that are there but are not photos."""

    def __init__(
        self,
        roots: Sequence[Path],
        photos: Sequence[tuple[Path, str]],
        others: Sequence[tuple[Path, str]],
        kinds: Sequence[str],
    ) -> None:
        super().__init__(*_describe(roots, photos))
        self._roots, self._others, self._kinds = roots, others, kinds

    @cached_property
    def _other_index(self) -> ImageIndex:
        names, place, locations = _describe(self._roots, self._others)
        # A table may leave off the suffix of a.dcm, but does not mean a.txt by "a".
        locations += [
            each._replace(name=each.name.rpartition(".")[0])
            for each in locations
            if formats.is_other_picture(self._kinds[each.position])
        ]
        return ImageIndex(names, place, locations)

    def explain_absence(self, image_id: str) -> Problem:
        if matches := self._other_index.matches(image_id):
            root, name = self._others[matches[0]]
            return Problem(f"{root / name} {formats.not_a_photo(self._kinds[matches[0]])}")
        return super().explain_absence(image_id)


class _MappedIndex(ImageIndex):
    """Each id has its own file, so no other spelling of it is looked for."""

    def __init__(self, names: Sequence[str], files: Mapping[str, Path]) -> None:
        super().__init__(names, "the questions' own photos", locations=())
        self._files = dict(files)

    def explain_absence(self, image_id: str) -> Problem:
        where = f" at {self._files[image_id]}" if image_id in self._files else ""
        return Problem(f"{image_id}: not found{where}", image_id)
