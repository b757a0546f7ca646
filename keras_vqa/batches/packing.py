"""Dealing questions into packs of one shape, with little room left empty.

A pack holds a few images, their questions, and those questions' words in lanes.
Every epoch has the same number of packs and the same capacities, so XLA compiles once.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from keras_vqa.batches.ragged import ranges
from keras_vqa.batches.words import WordLanes

_IMAGES_PER_PACK = 16
_QUESTIONS_PER_PACK = (16, 96)
_SWAP_ROUNDS = 16
_ATTEMPTS = 3


@dataclass(frozen=True)
class Layout:
    """Where everything goes. -1 marks an empty slot. A plain batch has no axis of packs.

    Attributes:
        images: `(packs, images)` image numbers.
        questions: `(packs, questions)` question numbers.
        image_index: Each question's image slot.
    """

    images: np.ndarray
    questions: np.ndarray
    image_index: np.ndarray

    def __getitem__(self, packs: slice | np.ndarray) -> "Layout":
        return Layout(*(getattr(self, field.name)[packs] for field in fields(self)))


class Packer:
    """Lays out epochs, each a function of the seed and its number alone.

    Args:
        images: Each question's image, numbered from 0.
        words: Places the questions' words. It is sized here, to fit every epoch.
        batch_size: Mean number of questions in a batch, at most.
        group_size: The most questions that share one copy of an image.
        replicas: A batch's number of packs is a multiple of this.
    """

    def __init__(
        self,
        images: np.ndarray,
        words: WordLanes,
        batch_size: int,
        group_size: int,
        seed: int,
        replicas: int = 1,
    ) -> None:
        self._images, self.words, self._seed = images, words, seed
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
        self._room = words.room(per_batch / self.packs_per_batch)
        self._reference = self._deal(np.random.default_rng([seed, 0]))
        words.size_for(self._reference.questions)
        background = ThreadPoolExecutor(1)
        self._dealt = lru_cache(maxsize=3)(lambda epoch: background.submit(self.layout, epoch))

    def batch(self, step: int, epoch: int | None) -> Layout:
        """One batch of `layout(epoch)`, or with None of a fixed layout for evaluation."""
        packs = slice(step * self.packs_per_batch, (step + 1) * self.packs_per_batch)
        if epoch is None:
            return self._reference[packs]
        current = self._dealt(epoch)
        self._dealt(epoch + 1)  # A large set takes seconds to deal, which a GPU would wait for.
        return current.result()[packs]

    def layout(self, epoch: int) -> Layout:
        """An epoch's packs in training order."""
        random = np.random.default_rng([self._seed, 1, epoch])
        chosen = self._reference  # Always fits, should no fresh deal do so.
        for _ in range(_ATTEMPTS):
            layout = self._deal(random, slots=chosen.questions.shape[1])
            is_alike = layout.questions.shape == chosen.questions.shape
            if is_alike and self.words.steps_needed(layout.questions) <= self.words.steps:
                chosen = layout
                break
        return chosen[random.permutation(len(chosen.images))]

    def _deal(self, random: np.random.Generator, slots: int = 0) -> Layout:
        sizes, num_packs = self._group_size, self.packs_per_batch * self.num_batches
        by_image = np.lexsort((random.random(len(self._images)), self._images))
        starts = np.cumsum(sizes) - sizes
        words = np.add.reduceat(self._room[by_image], starts)
        # Round by round, the largest groups go to the emptiest packs.
        order = np.lexsort((random.random(len(sizes)), -words, -sizes))
        groups = np.full((num_packs, math.ceil(len(order) / num_packs)), -1)
        held, words_held = np.zeros((2, num_packs))
        for turn, start in enumerate(range(0, len(order), num_packs)):
            dealt = order[start : start + num_packs]
            takers = np.lexsort((random.random(num_packs), words_held, held))[: len(dealt)]
            groups[takers, turn] = dealt
            held[takers] += sizes[dealt]
            words_held[takers] += words[dealt]
        if sizes.max() > 1:
            loads = np.stack([sizes / sizes.mean(), words / max(1, words.mean())], axis=1)
            _balance(groups, np.pad(loads, ((0, 1), (0, 0))).astype("float32"), random)

        pack, slot = np.nonzero(groups >= 0)
        dealt = groups[pack, slot]
        counts = np.bincount(pack, sizes[dealt], num_packs).astype(int)
        questions, image_index = np.full((2, num_packs, max(slots, counts.max())), -1, "int32")
        places = np.repeat(pack, sizes[dealt]), ranges(counts)
        questions[places] = by_image[np.repeat(starts[dealt], sizes[dealt]) + ranges(sizes[dealt])]
        image_index[places] = np.repeat(slot, sizes[dealt])
        return Layout(np.where(groups < 0, -1, self._group_image[groups]), questions, image_index)


def _balance(groups: np.ndarray, loads: np.ndarray, random: np.random.Generator) -> None:
    """Even out `(packs, slots)` groups in place, by the best swap within random pairs of packs.

    `loads` is `(groups + 1, kinds)`, with zeros last for an empty slot.
    """
    half, slots = len(groups) // 2, groups.shape[1]
    for _ in range(_SWAP_ROUNDS):
        left, right = random.permutation(len(groups))[: 2 * half].reshape(2, half)
        gap = np.zeros((half, slots, slots), "float32")
        for load in loads.T:
            ours, theirs = load[groups[left]], load[groups[right]]
            ours, theirs = (x.sum(axis=1, keepdims=True) - 2 * x for x in (ours, theirs))
            gap += np.square(ours[:, :, None] - theirs[:, None])
        now = np.square(loads[groups[left]].sum(axis=1) - loads[groups[right]].sum(axis=1))
        after = gap.reshape(half, slots * slots)
        better = after.min(axis=1) < now.sum(axis=1)
        given, taken = np.divmod(after.argmin(axis=1)[better], slots)
        here, there = (left[better], given), (right[better], taken)
        groups[here], groups[there] = groups[there], groups[here]
