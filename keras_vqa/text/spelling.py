"""Mending typing errors, by the words of the training questions."""

import re
from collections.abc import Callable, Sequence

WORD = re.compile(r"\b[A-Za-z]{3,30}\b")


def shortenings(word: str) -> list[str]:
    """The word, and the word without each of its letters.

    Two words share one if a letter was dropped, added, changed or swapped with the next.
    """
    return [word, *(word[:at] + word[at + 1 :] for at in range(len(word)))]


class Speller:
    """Replaces a word that is neither a training word nor a real one by its commonest neighbour.

    Args:
        words: The training words, commonest first.
        is_real: Whether a lower-case word is spelt correctly.

    >>> Speller(["the", "table", "cable"], {"stable"}.__contains__).mend("Teh stable tabel?")
    'the stable table?'
    """

    def __init__(self, words: Sequence[str], is_real: Callable[[str], bool]) -> None:
        self.words, self._known, self._is_real = words, set(words), is_real
        self.neighbours: dict[str, int] = {}
        for place, word in enumerate(words):
            for key in shortenings(word) if WORD.fullmatch(word) else ():
                self.neighbours.setdefault(key, place)

    def corrections(self, text: str) -> dict[str, str]:
        """Each mistyped word, with what it is taken for."""
        found: dict[str, str] = {}
        for typed in WORD.findall(text):
            if (word := typed.lower()) not in self._known and not self._is_real(word):
                near = [self.neighbours[k] for k in shortenings(word) if k in self.neighbours]
                found |= {typed: self.words[min(near)]} if near else {}
        return found

    def mend(self, text: str) -> str:
        found = self.corrections(text)
        return WORD.sub(lambda typed: found.get(typed[0], typed[0]), text) if found else text
