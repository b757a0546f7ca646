"""Which column of a user's table holds what."""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from keras_vqa.errors import InputError, listing
from keras_vqa.questions.cells import shown
from keras_vqa.questions.choices import READINGS
from keras_vqa.questions.splits import plain_kind, split_kind

Roles = dict[str, list[str]]  # Each role's columns.

TYPES = ("type", "answer_type", "question_type")
ANSWER_ROLES = ("answers", "answer", *READINGS)

_CONVERSATION = "conversations conversation messages"
# The likeliest name comes first. Names are compared in lower case, letters and digits only.
_USUAL_NAMES = {
    "image": (
        "imagepath imgpath filepath image imagename imagefile imagefilename filename file photo "
        "photoname photofile picture img imgname path imageid imgid photoid images imagepaths "
        "filenames imageurl"
    ),
    "question": (
        f"question questions questiontext query prompt q {_CONVERSATION} prefix qa qas qapairs"
    ),
    "answers": "answers",
    "answer": (
        "answer correctanswer answertext groundtruth multiplechoiceanswer label target response a "
        "labels gtanswer completion suffix"
    ),
    "choices": "choices options multiplechoices candidates answerchoices",
    "weights": "weights weight scores",
    "split": "split subset partition set",
    "id": "questionid qid qaid id",
    "type": "type category",
    "answer_type": "answertype",
    "question_type": "questiontype",
    **dict.fromkeys(READINGS, ""),
}
_NUMBERED = {
    "image": r"image\d+",
    "answers": r"answer\d+",
    "choices": r"(?:choice|option)(?:\d+|[a-t])|answer[a-h]",
}
_CORRECT = r"(?:correct|right)(?:answer|choice|option)?"
_POSITION = rf"(?:{_CORRECT}|answer|label|choice|option)(?:idx|index)"
_MAX_SPLITS = 20


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _matching(pattern: str, header: Iterable[str]) -> list[str]:
    """The columns whose names fit, with `choice_2` before `choice_10`."""
    names = [name for name in header if re.fullmatch(pattern, _plain(name))]
    return sorted(names, key=lambda name: (len(_plain(name)), _plain(name)))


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
                f"`columns` gives a column for each of the roles {', '.join(_USUAL_NAMES)}. "
                f"Received: {', '.join(unknown)}"
            )

    def without(self, *roles: str) -> "Columns":
        """The same, with `roles` found by their usual names again."""
        return Columns({role: name for role, name in self.mapping.items() if role not in roles})

    def find(self, header: Collection[str]) -> Roles:
        """The roles that the header has."""
        found = {role: self._named(role, header) for role in self.mapping}
        taken = {name for names in found.values() for name in names}
        free = [name for name in header if name not in taken]
        if "answer" in found or any(self.mapping.get(role) for role in ANSWER_ROLES):
            found = {role: [] for role in ANSWER_ROLES} | found
        given = set(found)
        found |= {role: _usual(role, free) for role in _USUAL_NAMES if role not in given}

        letters = _matching("[a-t]", (name for name in free if name not in found["question"]))
        names_the_right_one = _matching(f"{_CORRECT}|{_POSITION}", free)  # Of answer_1, ...
        if not found["choices"] and "choices" not in given:
            if len(letters) > 1 and string.ascii_lowercase.startswith(_plain("".join(letters))):
                found["choices"] = letters
                found["answer"] = [name for name in found["answer"] if name not in letters]
            elif len(found["answers"]) > 1 and "answers" not in given and names_the_right_one:
                found["choices"], found["answers"] = found["answers"], []
        if found["choices"] and not (found["answer"] or found["answers"] or "answer" in given):
            found["answer_index"] = _matching(_POSITION, free)[:1]
            found["answer"] = [] if found["answer_index"] else _matching(_CORRECT, free)[:1]
        if "answers" not in given and _matching(_NUMBERED["answers"], found["answers"]):
            found["answers"] = _matching("answer", found["answer"]) + found["answers"]
        return {role: names for role, names in found.items() if names}

    def numbered_pairs(self, header: Collection[str]) -> list[tuple[str, str | None]]:
        """Each question's and answer's column, in a table such as `q1, q2, answer1, answer2`."""
        own = _plain(self.mapping.get("question", "q")).rstrip(string.digits)
        questions = _by_number(rf"(?:question|q|{own})\d*", header)
        answers = _by_number(r"(?:answer|ans|a|response)\d*", header)
        roles = self.find(header)
        is_answered = bool(answers or roles.keys() & set(ANSWER_ROLES))
        if len(questions) < 2 or (is_answered and len(questions.keys() & answers.keys()) < 2):
            return []
        pairs = [(name, answers.get(number)) for number, name in questions.items()]
        if "question" in self.mapping:
            return [pair for pair in pairs if pair[0] in roles.get("question", ())]
        return pairs

    def missing(self, header: Collection[str]) -> list[str]:
        """Which of the two roles that every table needs are not there."""
        roles = set(found := self.find(header))
        if self.numbered_pairs(header):
            roles.add("question")
        if _matching(_CONVERSATION.replace(" ", "|"), found.get("question", ())):
            roles.add("image")  # A turn can name its own photo.
        return [role for role in ("image", "question") if role not in roles]

    def is_header(self, row: Collection[str]) -> bool:
        """Whether a row names the image's and the question's columns."""
        return not self.missing(row)

    def _named(self, role: str, header: Collection[str]) -> list[str]:
        """The user's columns for a role. `query.en` is looked for as `query` too."""
        given, names = self.mapping[role], []
        for wanted in [given] if given in header else given.split(","):
            spellings = (_plain(wanted), _plain(wanted.partition(".")[0]))
            found = ([name for name in header if _plain(name) == each != ""] for each in spellings)
            names += next(filter(None, found), [])
        return names


def _usual(role: str, header: Collection[str]) -> list[str]:
    for usual in _USUAL_NAMES[role].split():
        if names := [name for name in header if _plain(name) == usual]:
            return names
    return _matching(_NUMBERED[role], header) if role in _NUMBERED else []


def _by_number(pattern: str, header: Iterable[str]) -> dict[int, str]:
    """Columns by their numbers. One without a number comes before the others."""
    digits = {re.sub(r"\D", "", name): name for name in _matching(pattern, header)}
    numbered = {int(number): name for number, name in digits.items() if number}
    if "" in digits:
        numbered[0 if 1 in numbered else 1] = digits[""]
    return dict(sorted(numbered.items()))


def missing_columns(
    roles: Sequence[str], header: Sequence[str], columns: Columns, source: str
) -> InputError:
    """The refusal of a table whose `header` lacks these roles."""
    has = f"It has: {listing((name[:40] for name in header if name), 30)}."
    if named := [columns.mapping[role] for role in roles if columns.mapping.get(role)]:
        return InputError(f"{source} has no column {named[0]!r}. {has}")
    example = ", ".join(f"{role!r}: 'NAME'" for role in roles)
    return InputError(
        f"{source} has no {' and no '.join(roles)} column. {has} "
        f"Name {'them' if len(roles) > 1 else 'it'} with `columns={{{example}}}`."
    )


def split_column(
    records: Sequence[Mapping[str, Any]], names: Iterable[str], source: str
) -> str | None:
    """Which of the columns `names` holds train, val and test, whatever it is called."""
    found = {}
    for name in names:
        cells = [record.get(name) for record in records]
        if any(isinstance(cell, list | dict) for cell in cells):
            continue
        if _are_splits(name, values := list(map(shown, cells))):
            found[name] = tuple(map(split_kind, values))
    if usual := _usual("split", found):
        return usual[0]
    if len(set(found.values())) > 1:
        raise InputError(
            f"{source} has several columns of splits, which differ: {', '.join(found)}. "
            f"Choose one, as in `columns={{'split': {next(iter(found))!r}}}`."
        )
    return next(iter(found), None)


def _are_splits(name: str, values: Sequence[str]) -> bool:
    counts = Counter(filter(None, values))
    if not counts or len(counts) > _MAX_SPLITS:
        return False
    if re.search("split|fold|phase|usage|stage|partition|set$", _plain(name)):
        return any(map(split_kind, counts))
    kinds = set(map(plain_kind, counts))
    if None in kinds:  # A misspelt split, or a column of vehicles with a train among them?
        known = sum(count for value, count in counts.items() if plain_kind(value))
        return len(kinds) > 2 and known > counts.total() / 2
    return set(map(_plain, counts)) != {"valid"}  # As often a verdict on the row.
