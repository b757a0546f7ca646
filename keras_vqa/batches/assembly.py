"""Batches of packs, assembled in NumPy."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from keras_vqa.batches.encoding import EncodedQuestions
from keras_vqa.batches.packing import Layout, Packer
from keras_vqa.batches.serving import serve
from keras_vqa.batches.words import word_places
from keras_vqa.errors import InputError
from keras_vqa.features import FeatureSource
from keras_vqa.questions import QuestionSet
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

Inputs = dict[str, np.ndarray]
Batch = tuple[Inputs, np.ndarray, np.ndarray]


class Batches:
    """`(inputs, targets, weights)` batches; docs/architecture.md describes the tensors.

    `len(batches)` is the number of steps in an epoch. The weights are 0 on empty slots and
    scaled so that any Keras loss averages over the real questions.

    Args:
        training: Shuffles, groups as `settings.questions_per_image` says, and draws targets
            for a softmax. Otherwise questions share their image, and the order is fixed.
        replicas: The number of devices that will split each batch.
    """

    def __init__(
        self,
        questions: QuestionSet,
        features: FeatureSource,
        vocabulary: Vocabulary,
        settings: Settings,
        training: bool = False,
        replicas: int = 1,
    ) -> None:
        if not len(questions):
            raise InputError(f"{questions.source} has no questions.")
        self.questions, self.features = questions, features
        self.settings, self.training = settings, training
        self.encoded = EncodedQuestions(questions, vocabulary, settings)
        self._image_ids = questions.images
        self._regions = features.max_regions(self._image_ids)
        numbers = {image: number for number, image in enumerate(self._image_ids)}
        batch_size = settings.batch_size
        if training:
            batch_size = min(batch_size, max(1, len(questions) // settings.min_batches))
        self.packer = Packer(
            np.array([numbers[question.image] for question in questions]),
            word_places(self.encoded.tokens, settings, training),
            batch_size,
            settings.questions_per_image if training else len(questions),
            settings.seed,
            replicas,
        )
        dealer, deal = ThreadPoolExecutor(1), self.packer.layout
        self._dealt = lru_cache(maxsize=3)(lambda epoch: dealer.submit(deal, epoch))

    def __len__(self) -> int:
        return self.packer.num_batches

    def layout(self, step: int, epoch: int = 0) -> Layout:
        """Which questions a batch holds, and where."""
        size = self.packer.packs_per_batch
        packs = slice(step * size, (step + 1) * size)
        if not self.training:
            return self.packer.layout(None)[packs]
        current = self._dealt(epoch)
        self._dealt(epoch + 1)  # A large set takes seconds to deal, which a GPU would wait for.
        return current.result()[packs]

    def batch(self, step: int, epoch: int = 0, shard: tuple[int, int] = (0, 1)) -> Batch:
        """One batch, or with `shard=(i, n)` the i-th of its n equal parts."""
        layout = self.layout(step, epoch)
        real = layout.questions >= 0
        draws = self.training and self.settings.loss == "softmax"
        random = np.random.default_rng([self.settings.seed, 2, epoch, step]) if draws else None
        targets = np.zeros((*real.shape, self.encoded.num_classes), "float32")
        targets[real] = self.encoded.targets(layout.questions[real], random)
        weights = real * np.float32(real.size / max(real.sum(), 1))
        part = slice(len(real) * shard[0] // shard[1], len(real) * (shard[0] + 1) // shard[1])
        return self.inputs(layout[part]), targets[part], weights[part]

    def inputs(self, layout: Layout) -> Inputs:
        names = self.settings.input_names
        inputs = {"image_index": layout.image_index, **self._words(layout)}
        if "choices" in names:
            inputs["choices"] = self._choices(layout)
        if "regions" in names or "pooled" in names:
            inputs |= self._images(layout, "pooled" in names)
        return {name: inputs[name] for name in names}

    def dataset(self, initial_epoch: int = 0, shard: tuple[int, int] = (0, 1)) -> Any:
        """The batches for `fit`: a prefetching `tf.data.Dataset`, or without TensorFlow a
        `keras.utils.PyDataset`.

        For training it runs through epoch after epoch, so give `fit` `steps_per_epoch=len(self)`.
        """

        def numbered(index: int) -> Batch:
            epoch, step = divmod(index, len(self))
            return self.batch(step, initial_epoch + epoch, shard)

        return serve(numbered, None if self.training else len(self))

    def _words(self, layout: Layout) -> Inputs:
        inputs = self.packer.words.place(layout.questions)
        words = inputs.pop("words")
        for name in {"tokens", "tags"} & set(self.settings.input_names):
            inputs[name] = np.where(words < 0, 0, getattr(self.encoded, name).values[words])
        return inputs

    def _choices(self, layout: Layout) -> np.ndarray:
        packs, slots = np.nonzero(layout.questions >= 0)
        question, choice, rows = self.encoded.choices.gather(layout.questions[packs, slots])
        owner, place, tokens = self.encoded.choice_tokens.gather(rows)
        longest = self.packer.words.capacity(self.encoded.choice_tokens.lengths.max())
        choices = np.zeros((*layout.questions.shape, self.encoded.num_classes, longest), "int32")
        choices[packs[question][owner], slots[question][owner], choice[owner], place] = tokens
        return choices

    def _images(self, layout: Layout, pooled_only: bool) -> Inputs:
        is_blind = self.settings.model.inputs != "all"  # It sees one constant region.
        count = 1 if is_blind or pooled_only else self._regions
        regions = np.zeros((*layout.images.shape, count, self.features.width), "float16")
        mask = np.zeros(regions.shape[:-1], bool)
        boxes = np.zeros((*mask.shape, 4), "float32")
        for place in zip(*np.nonzero(layout.images >= 0), strict=True):
            if is_blind:
                rows = np.ones_like(regions[place])
            else:
                image = self.features[self._image_ids[layout.images[place]]]
                rows = image.pooled[None] if pooled_only else image.regions
                boxes[place][: len(rows)] = image.boxes[: len(rows)]
            regions[place][: len(rows)], mask[place][: len(rows)] = rows, True
        return {"pooled": regions[:, :, 0], "regions": regions, "region_mask": mask, "boxes": boxes}
