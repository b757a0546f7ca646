"""Finding the photo, or the stored image, that a question names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from keras_vqa.errors import InputError, listing
from keras_vqa.files import PathLike
from keras_vqa.photos.names import ImageId, Name


class Location(NamedTuple):
    """The image at `position` is `name` under the absolute path `folder`, if that is known."""

    position: int
    folder: str
    name: str


class Problem(NamedTuple):
    """Why an image cannot be used, in a line. `missing` is its id if it is simply not there."""

    line: str
    missing: str | None = None


class _Entry(NamedTuple):
    position: int
    path: Name
    depth: int  # How many of its folders lie under the folder that was given.
    folder: str


def spellings(folder: PathLike) -> list[str]:
    """A folder's absolute path, and its target's if it passes through a link."""
    return list(dict.fromkeys([os.path.abspath(folder), os.path.realpath(folder)]))  # noqa: PTH100


class ImageIndex:
    """Finds an image by its path, the end of its path, its stem or its number in a benchmark.

    Args:
        names: An image's position is its place here.
        place: What to call the images' home in messages.
        locations: Where the images lie, if more than their names is known.
    """

    def __init__(
        self, names: Sequence[str], place: str, locations: Sequence[Location] | None = None
    ) -> None:
        self.names, self.place, self._locations = names, place, locations
        self._found = {name: position for position, name in enumerate(names)}
        self._crowds: dict[str, dict[tuple[bool, tuple[str, ...]], list[_Entry]]] = {}

    def matches(self, image_id: ImageId) -> list[int]:
        """Positions of the best matches: one, unless the image is missing or ambiguous."""
        text = str(image_id)
        if text in self._found:
            return [self._found[text]]
        wanted = Name.parse(text)
        fitting = [
            entry
            for entry in self._candidates(wanted)
            if wanted.could_be_file(entry.path) and _lies_in(text, wanted, entry)
        ]
        if len(fitting) > 1:
            most = max(wanted.likeness(entry.path) for entry in fitting)
            fitting = [entry for entry in fitting if wanted.likeness(entry.path) == most]
        best = sorted({entry.position for entry in fitting})
        if len(best) == 1:
            self._found[text] = best[0]
        return best

    def position(self, image_id: ImageId) -> int:
        """The place in `names` of one image. Raises `InputError` if there is not exactly one."""
        matches = self.matches(image_id)
        return matches[0] if len(matches) == 1 else self.positions([str(image_id)])[str(image_id)]

    def positions(self, image_ids: Iterable[str]) -> dict[str, int]:
        """Find every image, or name all those that cannot be found."""
        found, problems = self.search(image_ids)
        if problems:
            raise unusable_images(problems, self.place)
        return found

    def search(self, image_ids: Iterable[str]) -> tuple[dict[str, int], list[Problem]]:
        """The positions that could be found, and the problem of each image that could not."""
        found: dict[str, int] = {}
        problems: dict[str, Problem] = {}
        claims: dict[int, list[str]] = defaultdict(list)
        image_ids = list(dict.fromkeys(image_ids))
        for image_id in image_ids:
            matches = self.matches(image_id)
            if not matches:
                problems[image_id] = self.explain_absence(image_id)
            elif len(matches) > 1:
                options = listing(self.names[match] for match in matches)
                line = f"{image_id}: could be any of {options}; give its full name"
                problems[image_id] = Problem(line)
            else:
                found[image_id] = matches[0]
                claims[matches[0]].append(image_id)
        for position, rivals in claims.items():
            if len(rivals) > 1:
                problems |= self._losers(rivals, self.names[position])
        found = {image_id: at for image_id, at in found.items() if image_id not in problems}
        return found, [problems[image_id] for image_id in image_ids if image_id in problems]

    def explain_absence(self, image_id: str) -> Problem:
        """The problem of an image without a match."""
        namesakes = self._by_key.get(Name.parse(image_id).key)
        if not namesakes:
            return Problem(f"{image_id}: not found", image_id)
        near = self.names[namesakes[0].position]
        where = f" in {namesakes[0].folder}" if namesakes[0].folder else ""
        line = f"{image_id}: not found; {near}{where} has another path (if meant, name it so)"
        return Problem(line, image_id)

    def _losers(self, rivals: list[str], name: str) -> dict[str, Problem]:
        """Of names that lead to one image, those that must have meant another."""
        parsed, there = {rival: Name.parse(rival) for rival in rivals}, Name.parse(name)
        likeness = {rival: parsed[rival].likeness(there) for rival in rivals}
        winner = max(rivals, key=likeness.__getitem__)
        return {
            rival: Problem(
                f"{rival} and {winner}: only {name} is there",
                rival if likeness[rival] < likeness[winner] else None,
            )
            for rival in rivals
            if parsed[rival].differs_from(parsed[winner])
        }

    @cached_property
    def _by_key(self) -> dict[str, list[_Entry]]:
        locations = self._locations
        if locations is None:
            locations = [Location(position, "", name) for position, name in enumerate(self.names)]
        outer = {f: Name.parse(f"{f}/_").folders for f in {each.folder for each in locations}}
        entries = defaultdict(list)
        for position, folder, name in locations:
            inner = Name.parse(name)
            path = Name(inner.folders + outer[folder], *inner[1:])
            entries[path.key].append(_Entry(position, path, len(inner.folders), folder))
        return dict(entries)

    def _candidates(self, wanted: Name) -> list[_Entry]:
        """Those with its key and inner folders, found at once among thousands of `1.jpg`."""
        namesakes = self._by_key.get(wanted.key, [])
        if len(namesakes) <= 2:
            return namesakes
        if wanted.key not in self._crowds:
            crowd = defaultdict(list)
            for entry in namesakes:
                for depth in range(entry.depth + 1):
                    crowd[depth == entry.depth, entry.path.folders[:depth]].append(entry)
            self._crowds[wanted.key] = crowd
        keys = [(True, wanted.folders[:depth]) for depth in range(len(wanted.folders) + 1)]
        keys.append((False, wanted.folders))
        return [entry for key in keys for entry in self._crowds[wanted.key].get(key, ())]


def _lies_in(text: str, wanted: Name, entry: _Entry) -> bool:
    if not wanted.folders or wanted.could_be_in(entry.path):
        return True
    # A path that exists on this machine has not moved: it is another file.
    return wanted.could_be_in(entry.path, max(1, entry.depth)) and not os.path.exists(text)  # noqa: PTH110


def unusable_images(problems: Sequence[Problem], place: str) -> InputError:
    """One error for all the problems."""
    lines = listing((problem.line for problem in problems), limit=50, separator="\n  ")
    cure = "Mend them, or remove their questions"
    if any(problem.missing is not None for problem in problems):
        cure = "Add or mend them, or pass `skip_missing=True` to leave out those not found"
    return InputError(f"{len(problems):,} image(s) cannot be used from {place}. {cure}:\n  {lines}")
