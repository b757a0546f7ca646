"""Which column of a user's table holds what."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.splits import split_kind

# The likeliest name comes first. Names are compared in lower case, letters and digits only.
_USUAL_NAMES = {
    "image": (
        "imagepath imgpath filepath image imagename imagefile imagefilename filename file photo "
        "photoname photofile picture img imgname path imageid imgid photoid"
    ),
    "question": "question questions questiontext query prompt q",
    "answers": "answers",
    "answer": "answer correctanswer answertext groundtruth label target response a",
    "choices": "choices options multiplechoices candidates",
    "split": "split subset partition set",
    "id": "questionid qid qaid id",
    "type": "type category",
    "answer_type": "answertype",
    "question_type": "questiontype",
}
_NUMBERED = {"answers": r"answer\d+", "choices": r"(?:choice|option)(?:\d+|[a-t])"}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


class Columns:
    """Finds each role's columns in a header.

    Args:
        mapping: The user's own `{role: column}`. An empty name turns a role off, and several
            names, joined by commas, give `answers` or `choices` a column each.
    """

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.mapping = dict(mapping or {})
        if unknown := self.mapping.keys() - _USUAL_NAMES.keys():
            raise InputError(
                f"--column takes ROLE=NAME, where ROLE is one of {', '.join(_USUAL_NAMES)}. "
                f"Received: {', '.join(unknown)}"
            )

    def find(self, header: Sequence[str]) -> dict[str, list[str]]:
        found = {role: self._find(role, header) for role in _USUAL_NAMES}
        if "answer" in self.mapping and "answers" not in self.mapping:
            found["answers"] = []
        letters = [name for name in header if re.fullmatch("[a-t]", _plain(name))]
        if not found["choices"] and "choices" not in self.mapping and _are_lettered(letters):
            found["choices"] = letters
            found["answer"] = [name for name in found["answer"] if name not in letters]
        return {role: names for role, names in found.items() if names}

    def is_header(self, row: Sequence[str]) -> bool:
        return all(self._find(role, row) for role in ("image", "question"))

    def _find(self, role: str, header: Sequence[str]) -> list[str]:
        if role in self.mapping:
            wanted = {_plain(name) for name in self.mapping[role].split(",")} - {""}
            return [name for name in header if _plain(name) in wanted]
        for usual in _USUAL_NAMES[role].split():
            if names := [name for name in header if _plain(name) == usual]:
                return names
        pattern = _NUMBERED.get(role)
        return [name for name in header if pattern and re.fullmatch(pattern, _plain(name))]


def split_column(
    records: Sequence[Mapping[str, Any]], names: Sequence[str], source: str
) -> str | None:
    """Which of the columns `names` holds train, val and test, whatever it is called."""
    found = {}
    for name in names:
        values = [record.get(name) or "" for record in records]
        if all(isinstance(value, str) for value in values) and _are_splits(name, values):
            found[name] = [split_kind(value) for value in values]
    if usual := [name for name in found if _plain(name) in _USUAL_NAMES["split"].split()]:
        return usual[0]
    if len(set(map(tuple, found.values()))) > 1:
        raise InputError(
            f"{source} has several columns of splits, which differ: {', '.join(found)}. "
            "Name one as the split in `columns`."
        )
    return next(iter(found), None)


def _are_splits(name: str, values: Sequence[str]) -> bool:
    counts = Counter(filter(str.strip, values))
    if len(counts) > 20:
        return False
    kinds = {split_kind(value) for value in counts}
    if None in kinds:  # A misspelt split, or a column of vehicles with a train among them?
        return (
            len(kinds) > 2 and sum(counts[v] for v in counts if split_kind(v)) > counts.total() / 2
        )
    if set(map(_plain, counts)) == {"valid"}:  # As often a verdict on the row.
        return bool(re.search("split|set|fold|phase|usage|stage|mode|part", _plain(name)))
    return bool(kinds)


def _are_lettered(names: Sequence[str]) -> bool:
    return len(names) > 1 and "abcdefghijklmnopqrst".startswith("".join(map(_plain, names)))
