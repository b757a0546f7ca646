"""Matching the image that a question names to a photo or a stored image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from keras_vqa.errors import InputError, listing

ImageId = str | int

PHOTO_SUFFIXES = frozenset({"jpg", "jpeg", "png", "webp", "tif", "tiff", "bmp", "gif"})

# Benchmarks name an image by the number in its file name.
_NUMBERED = re.compile(r"(?:coco_[a-z]+\d{4}_|v7w_)?0*(\d+)")


class _Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def parse(cls, text: str) -> "_Name":
        *folders, name = unicodedata.normalize("NFC", text).replace("\\", "/").split("/")
        stem, _, suffix = name.rpartition(".")
        if not stem or suffix.lower() not in PHOTO_SUFFIXES:
            stem, suffix = name, ""
        return cls(tuple(f.lower() for f in reversed(folders) if f not in ("", ".")), stem, suffix)

    @property
    def key(self) -> str:
        numbered = _NUMBERED.fullmatch(self.stem.lower())
        return numbered[1] if numbered else self.stem.lower()

    def could_be(self, other: "_Name") -> bool:
        """Whether one path ends with the other."""
        return all(a == b for a, b in zip(self.folders, other.folders, strict=False))

    def likeness(self, other: "_Name") -> tuple[int, ...]:
        return (
            min(len(self.folders), len(other.folders)),
            self.stem == other.stem,
            self.stem.lower() == other.stem.lower(),
            self.suffix.lower() == other.suffix.lower(),
        )


class ImageIndex:
    """Finds an image by its path, the end of its path, its stem or its COCO number."""

    def __init__(self, names: Sequence[str], place: str) -> None:
        self.names, self.place = names, place
        self._found = {name: position for position, name in enumerate(names)}
        self._by_key: dict[str, list[tuple[_Name, int]]] = defaultdict(list)
        for position, text in enumerate(names):
            name = _Name.parse(text)
            self._by_key[name.key].append((name, position))

    def matches(self, image_id: ImageId) -> list[int]:
        """Positions of the best matches: one, unless the image is missing or ambiguous."""
        text = str(image_id)
        if text in self._found:
            return [self._found[text]]
        wanted = _Name.parse(text)
        ranked = [
            (wanted.likeness(name), position)
            for name, position in self._by_key.get(wanted.key, ())
            if wanted.could_be(name)
        ]
        best = [position for likeness, position in ranked if likeness == max(ranked)[0]]
        if len(best) == 1:
            self._found[text] = best[0]
        return best

    def position(self, image_id: ImageId) -> int:
        matches = self.matches(image_id)
        return matches[0] if len(matches) == 1 else self.positions([str(image_id)])[str(image_id)]

    def positions(self, image_ids: Iterable[str]) -> dict[str, int]:
        """Find every image, or name all those that cannot be found."""
        found, problems = self.search(image_ids)
        if problems:
            raise unusable_images(problems, self.place)
        return found

    def search(self, image_ids: Iterable[str]) -> tuple[dict[str, int], list[str]]:
        """The positions that could be found, and a line on each image that could not."""
        found: dict[str, int] = {}
        claimed: dict[int, str] = {}
        problems = []
        for image_id in dict.fromkeys(image_ids):
            matches = self.matches(image_id)
            if not matches:
                problems.append(f"{image_id}: not found")
            elif len(matches) > 1:
                options = listing(self.names[match] for match in matches)
                problems.append(f"{image_id}: could be any of {options}; give its full name")
            elif _differ(rival := claimed.setdefault(matches[0], image_id), image_id):
                problems.append(f"{image_id} and {rival}: only {self.names[matches[0]]} is there")
            else:
                found[image_id] = matches[0]
        return found, problems


def _differ(first: str, second: str) -> bool:
    """Whether two names that lead to one file must have meant two photos."""
    if first == second:
        return False
    a, b = _Name.parse(first), _Name.parse(second)
    return not a.could_be(b) or len({a.suffix.lower(), b.suffix.lower()} - {""}) > 1


def unusable_images(problems: Sequence[str], place: str) -> InputError:
    lines = listing(problems, limit=50, separator="\n  ")
    return InputError(
        f"{len(problems):,} image(s) cannot be used from {place}. Add or mend them, "
        f"or remove their questions:\n  {lines}"
    )
