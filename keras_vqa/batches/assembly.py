"""Batches for a model, assembled in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from keras_vqa.batches.encoding import EncodedQuestions
from keras_vqa.batches.packing import Layout, Packer
from keras_vqa.batches.ragged import Ragged
from keras_vqa.batches.rows import RowDealer
from keras_vqa.batches.serving import serve
from keras_vqa.batches.words import word_places
from keras_vqa.errors import InputError
from keras_vqa.features import FeatureSource
from keras_vqa.inputs import Signature
from keras_vqa.questions import QuestionSet
from keras_vqa.reading.cache import Readings
from keras_vqa.reading.reader import Reading
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary
from keras_vqa.text.vocabulary import UNKNOWN_ID

Inputs = dict[str, np.ndarray]
Batch = tuple[Inputs, np.ndarray, np.ndarray]

_IMAGE_DTYPES = {
    "regions": "float16",
    "region_mask": "bool",
    "boxes": "float32",
    "pooled": "float16",
}
_HELD_BYTES = 2**27  # Features that take no more are read only once.


class Batches:
    """`(inputs, targets, weights)` batches; docs/architecture.md describes the tensors.

    `len(batches)` is the number of steps in an epoch. The weights are 0 on a pack's empty slots,
    and scaled so that any Keras loss averages over the real questions. For a `fit` script,
    `Preprocessor.dataset` is simpler.

    Args:
        training: Shuffles, groups as `settings.questions_per_image` says, and draws targets
            for a softmax. Otherwise questions share their image, and the order is fixed.
        replicas: The number of devices that will split each batch.
        signature: What the model reads; by default, what the settings' family does.
        even: Gives every plain training batch one size, by repeating a few questions. Packs
            always have one shape.
        readings: What a pretrained VQA model made of each question, in place of the cache's.

    Attributes:
        finish: What `dataset` does to each batch last; by default, nothing.
    """

    def __init__(
        self,
        questions: QuestionSet,
        features: FeatureSource,
        vocabulary: Vocabulary,
        settings: Settings,
        training: bool = False,
        replicas: int = 1,
        signature: Signature | None = None,
        even: bool = True,
        readings: Sequence[Reading] | None = None,
    ) -> None:
        if not len(questions):
            raise InputError(f"{questions.source} has no questions.")
        if signature is None:
            from keras_vqa.models.building import family_signature  # Imports Keras.

            signature = family_signature(settings, features.width)
        self.questions, self.features, self.signature = questions, features, signature
        self.settings, self.training = settings, training
        self.finish: Callable[[Batch], Any] = tuple
        self.encoded = EncodedQuestions(questions, vocabulary, settings, signature)

        self.readings: Sequence[Reading] | Readings | None = readings
        if readings is None and "reading" in signature:
            self.readings = Readings(questions, features)

        self._image_ids = questions.images
        self._regions = signature.room("regions", features.max_regions(self._image_ids))
        fits = 2 * len(self._image_ids) * self._regions * features.width <= _HELD_BYTES
        self._read = cache(self._read_image) if fits else self._read_image

        numbers = {image: number for number, image in enumerate(self._image_ids)}
        images, size = np.array([numbers[q.image] for q in questions]), settings.batch_size
        if training:
            size = min(size, max(1, len(questions) // settings.min_batches))
        self._dealer: Packer | RowDealer
        if signature.packed:
            words = word_places(self.encoded.tokens, signature, settings, training)
            group = settings.questions_per_image if training else len(questions)
            self._dealer = Packer(images, words, size, group, settings.seed, replicas)
        else:
            multiple = replicas if training and even else None
            self._dealer = RowDealer(images, size, settings.seed, multiple)

    def __len__(self) -> int:
        return self._dealer.num_batches

    def layout(self, step: int, epoch: int = 0) -> Layout:
        """Which questions a batch holds, and where."""
        return self._dealer.batch(step, epoch if self.training else None)

    def batch(self, step: int, epoch: int = 0, shard: tuple[int, int] = (0, 1)) -> Batch:
        """One batch, or with `shard=(i, n)` the i-th of its n equal parts."""
        layout = self.layout(step, epoch)
        real = layout.questions >= 0
        draws = self.training and self.settings.loss == "softmax"
        random = np.random.default_rng([self.settings.seed, 2, epoch, step]) if draws else None
        targets = self.encoded.targets(layout.questions, random)
        weights = real * np.float32(real.size / max(int(real.sum()), 1))
        part = slice(len(real) * shard[0] // shard[1], len(real) * (shard[0] + 1) // shard[1])
        inputs = self.inputs(layout[part])
        if self.training and "tokens" in inputs and (rate := self.settings.words.unknown_rate):
            # No training word is unknown, so the model would never learn to do without one.
            random, tokens = (
                np.random.default_rng([self.settings.seed, 3, epoch, step]),
                inputs["tokens"],
            )
            is_lost = (random.random(tokens.shape) < rate) & (tokens > 0)
            inputs["tokens"] = np.where(is_lost, UNKNOWN_ID, tokens)
        return inputs, targets[part], weights[part]

    def reading(self, number: int) -> Reading | None:
        """What the pretrained VQA model made of a question, if the model reads that."""
        return None if self.readings is None else self.readings[number]

    def inputs(self, layout: Layout) -> Inputs:
        """What the model reads of the questions in `layout`."""
        inputs = {"image_index": layout.image_index, **self._words(layout)}
        if (choices := self.choices(layout)) is not None:
            inputs["choices"] = choices
        if self.readings is not None:
            shape = (*layout.questions.shape, *self.readings[0].vector.shape)
            inputs["reading"] = np.zeros(shape, "float32")
            for slot in zip(*np.nonzero(layout.questions >= 0), strict=True):
                inputs["reading"][slot] = self.readings[layout.questions[slot]].vector
        if any(name in self.signature for name in _IMAGE_DTYPES):
            inputs |= self._images(layout)
        return {name: inputs[name] for name in self.signature.names}

    def dataset(self, initial_epoch: int = 0, shard: tuple[int, int] = (0, 1)) -> Any:
        """The batches for `fit`: a prefetching `tf.data.Dataset`, or without TensorFlow a
        `keras.utils.PyDataset`.

        For training it runs through epoch after epoch, so give `fit` `steps_per_epoch=len(self)`.
        """

        def numbered(index: int) -> Any:
            epoch, step = divmod(index, len(self))
            return self.finish(self.batch(step, initial_epoch + epoch, shard))

        return serve(numbered, None if self.training else len(self))

    def _words(self, layout: Layout) -> Inputs:
        names = [name for name in ("tokens", "tags") if name in self.signature]
        if isinstance(self._dealer, RowDealer):
            return {
                n: self._padded(getattr(self.encoded, n), layout.questions, "words") for n in names
            }
        inputs = self._dealer.words.place(layout.questions)
        words = inputs.pop("words")
        for name in names:
            inputs[name] = np.where(words < 0, 0, getattr(self.encoded, name).values[words])
        return inputs

    def _padded(self, ids: Ragged, rows: np.ndarray, axis: str) -> np.ndarray:
        longest = int(ids.lengths.max())
        if isinstance(self._dealer, Packer):
            longest = self._dealer.words.capacity(longest)
        padded = np.zeros((len(rows), self.signature.sizes.get(axis, longest)), "int32")
        row, place, values = ids.gather(rows)
        padded[row, place] = values
        return padded

    def choices(self, layout: Layout) -> np.ndarray | None:
        """The input of that name, if the model has it."""
        if "choices" not in self.signature:
            return None
        slots = np.nonzero(layout.questions >= 0)
        question, choice, rows = self.encoded.choices.gather(layout.questions[slots])
        words = self._padded(self.encoded.choice_tokens, rows, "choice_words")
        choices = np.zeros(
            (*layout.questions.shape, self.encoded.num_classes, words.shape[1]), "int32"
        )
        choices[(*(axis[question] for axis in slots), choice)] = words
        return choices

    def _images(self, layout: Layout) -> Inputs:
        slots, sizes = layout.images.shape, {"regions": self._regions, "width": self.features.width}
        full: Any = replace(self.signature, sizes=sizes)
        arrays = {
            name: np.zeros((*slots, *full.row_shape(name)), dtype)
            for name, dtype in _IMAGE_DTYPES.items()
            if name in self.signature
        }
        for slot in zip(*np.nonzero(layout.images >= 0), strict=True):
            for name, value in self._read(self._image_ids[layout.images[slot]]).items():
                if name in arrays:
                    arrays[name][slot][: len(value)] = value
        return arrays

    def _read_image(self, image_id: str) -> Inputs:
        if "boxes" in self.signature or "pooled" in self.signature:
            parts = dict(vars(self.features.without_patches(image_id)))
        else:
            parts = {"regions": self.features.regions(image_id)}
        return parts | {"region_mask": np.ones(len(parts["regions"]), bool)}
