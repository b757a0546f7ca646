"""Chat records: each of the user's turns is a question, and the reply is its answer."""

import re
from dataclasses import dataclass, field
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.questions.cells import text
from keras_vqa.questions.images import images_in

PLACEHOLDER = r"<\|?image(?:[ _]?\d+)?\|?>"

_PHOTO = re.compile(rf"\s*(?:{PLACEHOLDER}|(?:Picture \d+: ?)?<img>(.*?)</img>)\s*")
_ASKERS = ("human", "user")
_REPLIERS = ("gpt", "assistant", "model", "bot")
_INSTRUCTORS = ("system", "developer")


@dataclass(slots=True)
class Exchange:
    """A question and its reply. An image is "" where a turn only says that it shows one."""

    question: str = ""
    answer: str | None = None
    images: list[str] = field(default_factory=list)


def is_conversation(value: Any) -> bool:
    """Whether a parsed cell is a list of turns."""
    turns = _as_list(value)
    return bool(turns) and isinstance(turns[0], dict) and bool(_speeches(turns[0]))


def _as_list(turns: Any) -> list[Any]:
    """Turns one by one. Hugging Face may keep them as one list for each field."""
    if isinstance(turns, dict) and all(isinstance(each, list) for each in turns.values()):
        return [dict(zip(turns, turn, strict=True)) for turn in zip(*turns.values(), strict=False)]
    return turns if isinstance(turns, list) else []


def _speeches(turn: dict[str, Any]) -> list[tuple[str, Any]]:
    """Who speaks in a turn, and what they say."""
    if speaker := turn.get("from") or turn.get("role"):
        for key in ("value", "content", "text", "parts"):
            if key in turn:
                return [(str(speaker).lower().strip("<|> "), turn[key])]
    if turn.keys() & _ASKERS and turn.keys() & _REPLIERS:
        return [(name, turn[name]) for name in (*_ASKERS, *_REPLIERS) if name in turn]
    return []


def exchanges_in(turns: Any, column: str, earlier: list[Exchange]) -> list[Exchange]:
    """Go on with the `earlier` exchanges: a prompt and its completion may be two columns."""
    if turns and not is_conversation(turns):
        raise InputError(f"The {column!r} cell is not a list of turns.")
    exchanges = list(earlier)
    for number, turn in enumerate(_as_list(turns), 1):
        if not isinstance(turn, dict) or not (speeches := _speeches(turn)):
            raise InputError(f"Turn {number} of {column!r} needs a role and content.")
        for speaker, content in speeches:
            is_open = bool(exchanges) and exchanges[-1].answer is None
            words, images = _said(content, column)
            if speaker in _ASKERS:
                if not is_open:
                    exchanges.append(Exchange())
                elif words and exchanges[-1].question:
                    raise InputError(f"Turn {number - 1} of {column!r} has no reply.")
                exchanges[-1].question += words
                exchanges[-1].images += images
                if "images" in turn:
                    exchanges[-1].images += images_in(turn["images"], column)
            elif speaker in _REPLIERS and is_open:
                exchanges[-1].answer = words
            elif speaker not in _INSTRUCTORS:
                raise InputError(
                    f"Turn {number} of {column!r} is by {speaker!r}. Turns must go from the user "
                    "(or human) to the assistant (or gpt) and back."
                )
    return exchanges


def _said(content: Any, column: str) -> tuple[str, list[str]]:
    """The words and photos of a turn, which is text or a list of parts."""
    if isinstance(content, str) and "<" not in content:
        return content.strip(), []
    words, images = [], []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            kind = part.get("type") or ("text" if part.get("text") is not None else "image")
            if "image" in kind:
                named = part.get("image") or part.get("image_url") or part.get("path")
                images += images_in(named or part.get("url"), column) or [""]
                continue
            if "text" not in kind:
                raise InputError(
                    f"A turn of {column!r} holds {kind}; only text and photos are read."
                )
            part = part.get("text")
        said = text(part, column)
        images += _PHOTO.findall(said)
        words.append(_PHOTO.sub(" ", said).strip())
    return "\n".join(filter(None, words)), images


def photo_of_each(exchanges: list[Exchange], listed: list[str]) -> list[str]:
    """Each exchange's photo, or "", given those that the record lists beside its turns."""
    spare = iter(listed)
    shown = [[image or next(spare, "") for image in each.images] for each in exchanges]
    photos = list(dict.fromkeys(filter(None, [*listed, *(i for each in shown for i in each)])))
    if len(photos) == 1 or not (photos or any(shown)):
        return (photos or [""]) * len(exchanges)
    if not photos:
        raise InputError(
            "The conversation shows a photo but does not name it. Add an image column, or name "
            "yours with `columns={'image': 'NAME'}`."
        )
    if all(len(each) == 1 and each[0] for each in shown) and not any(spare):
        return [each[0] for each in shown]
    raise several_photos(len(photos))


def several_photos(count: int) -> InputError:
    """The refusal of a question about more than one photo."""
    return InputError(f"A question takes one photo, and this has {count}. Keep one, or remove it.")
