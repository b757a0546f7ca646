"""Dealing questions into packs of one shape, with little room left empty.

A pack holds a few images, their questions, and those questions' words end to end in lanes.
Every epoch has the same number of packs and the same capacities, so XLA compiles once.
"""

import math
from dataclasses import dataclass, fields

import numpy as np

_IMAGES_PER_PACK = 12
_QUESTIONS_PER_PACK = (16, 64)
_STEPS_PER_LANE = 32
_ATTEMPTS = 3


@dataclass(frozen=True)
class Layout:
    """Where everything goes. -1 marks an empty slot.

    Attributes:
        images: `(packs, images)` image numbers.
        questions: `(packs, questions)` question numbers.
        image_index, lane, offset: Each question's image slot, and where its words begin.
    """

    images: np.ndarray
    questions: np.ndarray
    image_index: np.ndarray
    lane: np.ndarray
    offset: np.ndarray

    def __getitem__(self, packs: slice | np.ndarray) -> "Layout":
        return Layout(*(getattr(self, field.name)[packs] for field in fields(self)))


class Packer:
    """Lays out epochs, each a function of the seed and its number alone.

    Args:
        images: Each question's image, numbered from 0.
        lengths: Each question's number of words.
        batch_size: Mean number of questions in a batch, at most.
        group_size: The most questions that share one copy of an image.
        replicas: A batch's number of packs is a multiple of this.
    """

    def __init__(
        self,
        images: np.ndarray,
        lengths: np.ndarray,
        batch_size: int,
        group_size: int,
        seed: int,
        replicas: int = 1,
    ) -> None:
        self._images, self._lengths, self._seed = images, lengths, seed
        self.num_batches = math.ceil(len(images) / batch_size)
        per_batch = len(images) / self.num_batches
        # An image with more than a third of a pack's questions would unbalance the packs.
        group_size = min(group_size, max(1, int(min(per_batch, _QUESTIONS_PER_PACK[1]) / 3)))
        counts = np.bincount(images)
        parts = -(-counts // group_size)
        self._group_image = np.repeat(np.arange(len(counts)), parts)
        counts, parts, part = np.repeat(counts, parts), np.repeat(parts, parts), ranges(parts)
        self._group_size = counts // parts + (part < counts % parts)

        groups = len(self._group_size)
        wanted = per_batch / np.clip(_IMAGES_PER_PACK * len(images) / groups, *_QUESTIONS_PER_PACK)
        options = range(
            max(1, round(0.7 * wanted / replicas)), math.ceil(1.3 * wanted / replicas) + 1
        )
        self.packs_per_batch = min(
            (option * replicas for option in options),
            key=lambda packs: (-groups % (packs * self.num_batches), abs(packs - wanted)),
        )
        self.lanes = 0
        self._reference, steps = self._deal(np.random.default_rng([seed, 0]))
        self.steps = self.capacity(steps)

    def capacity(self, words: int) -> int:
        """Room for so many words. One question after another should seldom recompile."""
        return 16 * math.ceil(words / 16) if len(self._images) == 1 else words

    def layout(self, epoch: int | None) -> Layout:
        """An epoch's packs in training order, or with None a fixed layout for evaluation."""
        if epoch is None:
            return self._reference
        random = np.random.default_rng([self._seed, 1, epoch])
        chosen = self._reference  # Always fits, should no fresh deal do so.
        for _ in range(_ATTEMPTS):
            layout, steps = self._deal(random)
            if steps <= self.steps and layout.questions.shape == chosen.questions.shape:
                chosen = layout
                break
        return chosen[random.permutation(len(chosen.images))]

    def _deal(self, random: np.random.Generator) -> tuple[Layout, int]:
        sizes, num_packs = self._group_size, self.packs_per_batch * self.num_batches
        by_image = np.lexsort((random.random(len(self._images)), self._images))
        words = np.add.reduceat(self._lengths[by_image], np.cumsum(sizes) - sizes)
        # Round by round, the largest groups go to the emptiest packs.
        order = np.lexsort((random.random(len(sizes)), -words, -sizes))
        pack, slot, first = (np.empty_like(sizes) for _ in range(3))
        held, words_held = np.zeros((2, num_packs), int)
        for turn, start in enumerate(range(0, len(order), num_packs)):
            groups = order[start : start + num_packs]
            takers = np.lexsort((random.random(num_packs), words_held, held))[: len(groups)]
            pack[groups], slot[groups], first[groups] = takers, turn, held[takers]
            held[takers] += sizes[groups]
            words_held[takers] += words[groups]

        images = np.full((num_packs, slot.max() + 1), -1)
        images[pack, slot] = self._group_image
        questions, image_index = np.full((2, num_packs, held.max()), -1)
        places = np.repeat(pack, sizes), np.repeat(first, sizes) + ranges(sizes)
        questions[places], image_index[places] = by_image, np.repeat(slot, sizes)
        longest = max(self._lengths.max(), _STEPS_PER_LANE)
        self.lanes = self.lanes or max(1, round(words_held.max() / longest))
        lane, offset, steps = self._fill_lanes(np.where(questions < 0, 0, self._lengths[questions]))
        return Layout(images, questions, image_index, lane, offset), steps

    def _fill_lanes(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """In every pack at once: the longest question left goes to the shortest lane."""
        packs = np.arange(len(lengths))
        lane, offset = np.zeros_like(lengths), np.zeros_like(lengths)
        filled = np.zeros((len(packs), self.lanes), int)
        for slot in np.argsort(-lengths, axis=1, kind="stable").T:
            shortest = filled.argmin(axis=1)
            lane[packs, slot], offset[packs, slot] = shortest, filled[packs, shortest]
            filled[packs, shortest] += lengths[packs, slot]
        return lane, offset, int(filled.max())


def ranges(sizes: np.ndarray) -> np.ndarray:
    """`0..size-1` for each size, end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
