"""When two spellings of a path name one photo."""

import re
import unicodedata
from typing import NamedTuple

from keras_vqa.photos.formats import COMMON_SUFFIXES, PHOTO_SUFFIXES

ImageId = str | int

# Benchmarks name an image by the number in its file name.
_NUMBERED = re.compile(r"(?:(coco|abstract)(?:_v\d+)?_[a-z]+\d{4}_|(v7w)_)?(\d+)")
_ABSOLUTE = re.compile(r"/|~/|[a-z]+:/", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train|val|dev|test|eval)(ing|id|idation|uation)?(?![a-z])")


class Name(NamedTuple):
    """A path, taken apart.

    Attributes:
        folders: In lower case, from the innermost outwards.
        key: What all spellings share: the stem in lower case, or the image's number.
        series: The benchmark whose prefix stands before that number, if one does.
    """

    folders: tuple[str, ...]
    stem: str
    suffix: str
    key: str
    series: str
    is_absolute: bool

    @classmethod
    def parse(cls, text: str) -> "Name":
        text = unicodedata.normalize("NFC", text).replace("\\", "/")
        *parents, name = text.split("/")
        folders: list[str] = []
        for folder in parents:
            if folder == "..":
                del folders[-1:]
            elif folder not in ("", ".", "~"):
                folders.append(folder.lower())
        stem, _, suffix = name.rpartition(".")
        if not stem or suffix.lower() not in PHOTO_SUFFIXES:
            stem, suffix = name, ""
        key, series = stem.lower(), ""
        if numbered := _NUMBERED.fullmatch(key):
            key, series = numbered[3].lstrip("0") or "0", numbered[1] or numbered[2] or ""
        is_absolute = bool(_ABSOLUTE.match(text))
        return cls(tuple(reversed(folders)), stem, suffix.lower(), key, series, is_absolute)

    def could_be_file(self, other: "Name") -> bool:
        """Whether two file names with one key may mean one photo. 1.jpg is not 001.jpg."""
        if self.series or other.series:
            return len({self.series, other.series} - {""}) == 1
        return not (self.suffix and other.suffix) or self.stem.lower() == other.stem.lower()

    def could_be_in(self, other: "Name", moved_after: int | None = None) -> bool:
        """Whether one path's folders end with the other's.

        Args:
            moved_after: An absolute path may come from another machine. Once this many of its
                folders agree, the outer ones may differ, unless they name different splits.
        """
        for depth, (ours, theirs) in enumerate(zip(self.folders, other.folders, strict=False)):
            if ours != theirs:
                may_have_moved = (
                    self.is_absolute and moved_after is not None and depth >= moved_after
                )
                return may_have_moved and not (_SPLIT.search(ours) and _SPLIT.search(theirs))
        return True

    def likeness(self, other: "Name") -> tuple[int, ...]:
        """Greater for the better of two matches."""
        pairs = zip(self.folders, other.folders, strict=False)
        agreeing = [ours == theirs for ours, theirs in pairs]
        return (
            [*agreeing, False].index(False),
            self.stem == other.stem,
            self.stem.lower() == other.stem.lower(),
            self.suffix == other.suffix,
            not other.suffix or other.suffix in COMMON_SUFFIXES,
        )

    def differs_from(self, other: "Name") -> bool:
        """Whether two names that lead to one file must have meant two photos."""
        are_bare = not (self.suffix or other.suffix or self.series or other.series)
        return (
            not (self.could_be_file(other) and self.could_be_in(other, moved_after=1))
            or len({self.suffix, other.suffix} - {""}) > 1
            or (are_bare and self.stem.lower() != other.stem.lower())
        )
