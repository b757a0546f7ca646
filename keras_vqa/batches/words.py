"""Placing a pack's words in `(lanes, steps)` slots, which an encoder reads step by step."""

import math

import numpy as np

from keras_vqa.batches.ragged import Ragged
from keras_vqa.inputs import CLOSING_STEPS, Signature
from keras_vqa.settings import Settings

_STEPS_PER_LANE = 32
_FOLLOWED_STEPS = 14
_PACKS_AT_ONCE = 1024


class WordLanes:
    """Whole questions, end to end.

    Methods take `(packs, slots)` question numbers, with -1 in empty slots.
    """

    def __init__(self, tokens: Ragged) -> None:
        self._tokens, self.lanes, self.steps = tokens, 1, 1

    def room(self, questions_per_pack: float) -> np.ndarray:
        """The slots that each question is expected to take."""
        return self._tokens.lengths

    def size_for(self, questions: np.ndarray) -> None:
        """Fix the lanes and steps at what these packs need."""
        self.lanes = max(1, self._lanes_wanted(questions))
        self.steps = self.capacity(self.steps_needed(questions))

    def capacity(self, words: int) -> int:
        """Room for so many words. One question after another should seldom recompile."""
        return 16 * math.ceil(words / 16) if len(self._tokens.lengths) == 1 else words

    def steps_needed(self, questions: np.ndarray) -> int:
        return int((self._starts(questions)[1] + self._lengths(questions)).max())

    def place(self, questions: np.ndarray) -> dict[str, np.ndarray]:
        """Each slot's `question_index`, and as `words` its word's place in `tokens.values`."""
        packs, slots = np.nonzero(questions >= 0)
        rows = questions[packs, slots]
        owner, place, _ = self._tokens.gather(rows)
        lane, offset = (x[packs, slots][owner] for x in self._starts(questions))
        values = {"words": self._tokens.starts[rows][owner] + place, "question_index": slots[owner]}
        return self._filled(len(questions), (packs[owner], lane, offset + place), values)

    def _filled(
        self, packs: int, where: tuple[np.ndarray, ...], values: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        arrays = {name: np.full((packs, self.lanes, self.steps), -1, "int32") for name in values}
        for name, array in arrays.items():
            array[where] = values[name]
        return arrays

    def _lengths(self, questions: np.ndarray) -> np.ndarray:
        return np.where(questions < 0, 0, self._tokens.lengths[questions])

    def _lanes_wanted(self, questions: np.ndarray) -> int:
        longest = max(self._tokens.lengths.max(), _STEPS_PER_LANE)
        return round(self._lengths(questions).sum(axis=1).max() / longest)

    def _starts(self, questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each question's lane and offset: the longest one left goes to the shortest lane."""
        lengths, packs = self._lengths(questions), np.arange(len(questions))
        lane, offset = np.zeros_like(lengths), np.zeros_like(lengths)
        filled = np.zeros((len(packs), self.lanes), int)
        for slot in np.argsort(-lengths, axis=1, kind="stable").T:
            shortest = filled.argmin(axis=1)
            lane[packs, slot], offset[packs, slot] = shortest, filled[packs, shortest]
            filled[packs, shortest] += lengths[packs, slot]
        return lane, offset


class WordTree(WordLanes):
    """Each word in any slot after the word that it follows, which `previous` points to.

    With `share`, questions that open alike have one copy of those words. A question's last word
    is always its own, and is the only one that `question_index` marks.
    """

    def __init__(self, tokens: Ragged, share: bool) -> None:
        super().__init__(tokens)
        # An opening is named by the place in `tokens.values` where it first ends.
        self._opening = np.arange(len(tokens.values))
        before = np.zeros(len(tokens.lengths), "int64")
        for depth in range(tokens.lengths.max() - 1 if share else 0):
            goes_on = tokens.lengths > depth + 1
            words = tokens.starts[goes_on] + depth
            pairs = before[goes_on] << 32 | tokens.values[words]
            _, first, kind = np.unique(pairs, return_index=True, return_inverse=True)
            before[goes_on] = self._opening[words] = words[first][kind]

    def room(self, questions_per_pack: float) -> np.ndarray:
        tokens = self._tokens
        copies = (
            np.bincount(self._opening)[self._opening] * questions_per_pack / len(tokens.lengths)
        )
        return np.add.reduceat(-np.expm1(-copies) / copies, tokens.starts) - 1

    def steps_needed(self, questions: np.ndarray) -> int:
        needed = CLOSING_STEPS
        for start in range(0, len(questions), _PACKS_AT_ONCE):
            tree = self._tree(questions[start : start + _PACKS_AT_ONCE])
            _, step = self._schedule(tree)
            needed = max(needed, (step + 1 + CLOSING_STEPS * (tree["height"] > 0)).max())
        return int(needed)

    def place(self, questions: np.ndarray) -> dict[str, np.ndarray]:
        tree = self._tree(questions)
        lane, step = self._schedule(tree)
        values = {name: tree[name] for name in ("words", "question_index")}
        parent = tree["parent"]
        values["previous"] = np.where(parent < 0, -1, lane[parent] * self.steps + step[parent])
        return self._filled(len(questions), (tree["pack"], lane, step), values)

    def _lanes_wanted(self, questions: np.ndarray) -> int:
        tree = self._tree(questions[:_PACKS_AT_ONCE])
        followed = np.bincount(tree["pack"], tree["height"] > 0).max()
        return int(followed // max(self._tokens.lengths.max() - 1, _FOLLOWED_STEPS))

    def _tree(self, questions: np.ndarray) -> dict[str, np.ndarray]:
        """Each pack's distinct words, those with the most words still to follow first."""
        packs, slots = np.nonzero(questions >= 0)
        rows = questions[packs, slots]
        owner, place, _ = self._tokens.gather(rows)
        height = self._tokens.lengths[rows][owner] - 1 - place
        pack, words = packs[owner], self._opening[self._tokens.starts[rows][owner] + place]
        order = np.argsort(pack * (height.max(initial=0) + 1) - height, kind="stable")
        keys = (pack << 32 | words)[order]
        _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
        kept, node = order[np.sort(first)], np.empty_like(order)
        node[order] = np.argsort(np.argsort(first))[kind]
        return {
            "pack": pack[kept],
            "words": words[kept],
            "height": height[kept],
            "parent": np.where(place[kept] > 0, node[kept - 1], -1),
            "question_index": np.where(height == 0, slots[owner], -1)[kept],
        }

    def _schedule(self, tree: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each word's lane and step: at every step, the first words that are ready (Hu, 1961)."""
        pack, parent = tree["pack"], tree["parent"]
        lane, step = np.full((2, len(pack)), -1)
        waiting, now = np.arange(len(pack)), 0
        while len(waiting):
            ready = waiting[(parent[waiting] < 0) | (step[parent[waiting]] >= 0)]
            queue = np.arange(len(ready)) - np.searchsorted(pack[ready], pack[ready])
            taken = queue < self.lanes
            lane[ready[taken]], step[ready[taken]] = queue[taken], now
            waiting, now = waiting[step[waiting] < 0], now + 1
        return lane, step


def word_places(
    tokens: Ragged, signature: Signature, settings: Settings, training: bool
) -> WordLanes:
    if "previous" not in signature:
        return WordLanes(tokens)
    # Questions that shared a word would share its dropout mask.
    is_masked = any(map(settings.dropout.rate_at, ("words", "question")))
    return WordTree(tokens, share=not (training and is_masked))
