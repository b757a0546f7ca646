"""What a pretrained model made of some questions, worked out once and kept on disk."""

import gc
import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from keras_vqa.backbones.cache import backbone_cache, check_writable, read_entry, write_entry
from keras_vqa.console import note, progress_bar
from keras_vqa.features import FeatureSource
from keras_vqa.questions import QuestionSet
from keras_vqa.reading.reader import Asked, Reader, Reading

_LAYOUT = 1  # Raise it when a change to the reader changes what it gives.
_HELD_QUESTIONS = 10_000  # About 120 MB. The readings of more are fetched for each batch.
_mending = threading.Lock()


class Readings:
    """A reading for each question, by its place. The model is loaded only if one is not cached."""

    def __init__(self, questions: QuestionSet, features: FeatureSource) -> None:
        self._questions, self._features = questions, features
        self._reader: Reader | None = None  # Held, so that the next set finds it loaded.
        encoder = features.encoder.reading_tower
        self._folder = backbone_cache(encoder) / f"readings-{encoder.resolution}-{_LAYOUT}"
        self._photos = {image: features.content_key(image).hex() for image in questions.images}
        self._fetch = cache(self._load) if len(questions) <= _HELD_QUESTIONS else self._load
        self._read(at for at in range(len(questions)) if not self._file(at).exists())

    def __getitem__(self, place: int) -> Reading:
        return self._fetch(place)

    def release(self) -> None:
        """Let go of the model's gigabyte, before work that needs only the readings."""
        if self._reader is not None:
            self._reader = None
            gc.collect()  # A Keras model refers to itself.

    def _file(self, place: int) -> Path:
        question = self._questions[place]
        digest = hashlib.sha256(json.dumps([question.text, question.choices]).encode())
        return self._folder / self._photos[question.image] / f"{digest.hexdigest()[:32]}.npy"

    def _load(self, place: int) -> Reading:
        if (entry := read_entry(self._file(place))) is None:
            with _mending:  # It was deleted or damaged, and others may have been too.
                everything = range(len(self._questions))
                self._read(at for at in everything if read_entry(self._file(at)) is None)
            entry = np.load(self._file(place))
        vector, answer, scores = entry[0]
        return Reading(vector, answer.decode(), float(scores[0]), scores[1:])

    def _read(self, places: Iterable[int]) -> None:
        by_image: dict[str, dict[Path, Asked]] = defaultdict(dict)
        for place in places:
            question = self._questions[place]
            by_image[question.image][self._file(place)] = Asked(question.text, question.choices)
        if not (files := [file for each in by_image.values() for file in each]):
            return
        check_writable(self._folder)
        from keras_vqa.reading.loading import open_reader  # Imports Keras.

        note(f"Reading {len(files):,} questions with {self._features.encoder.short_name}")
        self._reader = reader = open_reader(self._features.encoder)
        readings = reader.read(
            (reader.remember(self._features.patches(image)), list(asked.values()))
            for image, asked in by_image.items()
        )
        with progress_bar("Questions", len(files)) as advance:
            for file, reading in zip(files, readings, strict=True):
                write_entry(file, _entry(reading))
                advance(1)


def _entry(reading: Reading) -> np.ndarray:
    scores = [reading.log_probability, *reading.choice_log_probabilities]
    fields = [
        ("vector", "f4", reading.vector.shape),
        ("answer", "S512"),
        ("scores", "f4", (len(scores),)),
    ]
    return np.array([(reading.vector, reading.answer.encode(), scores)], fields)
