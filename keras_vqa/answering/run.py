"""A trained model, ready to answer."""

import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vqa.allocator import keep_freed_memory
from keras_vqa.answering.answer import Answer
from keras_vqa.answering.prediction import WithDropout, probabilities, rank, rank_batches
from keras_vqa.backbones.identity import file_digest
from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.batches import Batches
from keras_vqa.errors import InputError
from keras_vqa.features import Features, FeatureSource, ImageFeatures, Images, open_features
from keras_vqa.features.source import OneImage
from keras_vqa.files import PathLike
from keras_vqa.models import with_attention
from keras_vqa.models.building import suits_xla
from keras_vqa.photos import Photo, photo_pixels
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split
from keras_vqa.runs.folder import RunFolder
from keras_vqa.scoring import Ranking, accuracies, score_answers
from keras_vqa.scoring.scorers import percent
from keras_vqa.text import words_read

_REMEMBERED_PHOTOS = 64


class Run:
    """The best model of a run folder, with its settings and vocabularies."""

    def __init__(
        self, path: PathLike, model: keras.Model | None = None, compiled: bool = True
    ) -> None:
        keep_freed_memory()
        # JAX would compile each operation by itself, which is slower still.
        self._is_eager = not compiled and keras.backend.backend() == "tensorflow"
        self.folder = RunFolder(path)
        self.description = self.folder.read_description()
        self.settings, self.vocabulary = self.description.settings, self.description.vocabulary
        self.model = model or self.folder.read_model()
        self.model.jit_compile = suits_xla(self.model)
        self._remembered = lru_cache(_REMEMBERED_PHOTOS)(lambda _digest, photo: self._encode(photo))

    def ask(
        self,
        photo: Photo | ImageFeatures | int,
        question: str,
        choices: Sequence[str] = (),
        features: Features = None,
        top: int = 5,
    ) -> Answer:
        """Answer one question.

        Args:
            photo: A path, an open file, a Pillow image or what `encode` returned. With
                `features`, an image id.
            choices: Candidates to pick among; all of them are ranked.
        """
        asked = QuestionSet([Question(0, "photo", question, choices=tuple(choices))])
        if features is not None:
            named = QuestionSet([Question(0, str(photo), question)])
            seen = self.open_features(named, None, features)[str(photo)]
        else:
            seen = photo if isinstance(photo, ImageFeatures) else self.encode(photo)  # type: ignore[arg-type]
        batches = Batches(
            asked, OneImage(seen, self.description.encoder), self.vocabulary, self.settings
        )
        outputs = self._explaining.predict_on_batch(batches.inputs(batches.layout(0)))
        scores = probabilities(outputs["logits"][0, 0], self.settings)
        words = words_read(question, self.settings.words.limit)
        looks = "regions" in outputs and self.settings.model.inputs == "all"
        is_photo = not isinstance(photo, ImageFeatures | int) and (
            features is None or Path(str(photo)).is_file()
        )
        return Answer(
            question,
            rank(asked[0], scores, self.vocabulary, len(choices) or top),
            photo if is_photo else None,  # type: ignore[arg-type]
            seen.boxes,
            outputs["regions"][0, 0] if looks else None,
            list(zip(words, outputs["words"][0, 0].tolist(), strict=False))
            if "words" in outputs
            else None,
        )

    def encode(self, photo: Photo) -> ImageFeatures:
        """A photo's features. Those of the last few files are remembered."""
        if not isinstance(photo, str | os.PathLike):
            return self._encode(photo)
        if not Path(photo).is_file():
            raise InputError(f"The photo {photo} does not exist.")
        return self._remembered(file_digest(Path(photo)), Path(photo))

    def _encode(self, photo: Photo) -> ImageFeatures:
        identity = self.description.encoder
        if identity.is_imported:
            raise InputError(f"This model needs {identity}. Give --features and an image id.")
        pixels = photo_pixels(photo, identity.resolution)
        return self.image_encoder(np.stack([pixels]))[0]

    def predict(
        self,
        questions: Questions,
        *,
        images: Images = None,
        features: Features = None,
        top: int = 5,
    ) -> list[Ranking]:
        """Each question's best answers, in the questions' order."""
        batches = self.batches(as_questions(questions), images, features)
        return rank_batches(self.model, batches, self.vocabulary, top)

    def evaluate(
        self,
        questions: Questions,
        *,
        images: Images = None,
        features: Features = None,
        dropout_gap: bool = False,
    ) -> dict[str, Any]:
        """Percentages over every question, by the rules of the questions' benchmark.

        With `dropout_gap`, also the accuracy with dropout left on, and the difference.
        """
        questions = default_split(as_questions(questions), "test", "val")
        questions.require_answers()
        batches = self.batches(questions, images, features)

        def answers(model: keras.Model) -> list[str]:
            return [best.answer for (best,) in rank_batches(model, batches, self.vocabulary, 1)]

        scores = score_answers(answers(self.model), questions)
        if dropout_gap:
            noisy = percent(accuracies(answers(WithDropout(self.model)), questions))
            scores["accuracy_with_dropout"] = noisy
            scores["dropout_gap"] = round(scores["accuracy"] - noisy, 2)
        return scores

    def batches(self, questions: QuestionSet, images: Images, features: Features) -> Batches:
        source = self.open_features(questions, images, features)
        return Batches(questions, source, self.vocabulary, self.settings)

    def open_features(
        self, questions: QuestionSet, images: Images, features: Features
    ) -> FeatureSource:
        source = open_features(questions.images, images, features, self.description.encoder)
        self.check_features(source)
        return source

    def check_features(self, source: FeatureSource) -> None:
        needed, width = self.description.encoder, self.description.feature_width
        if not source.encoder.matches(needed) or source.width != width:
            cure = "" if needed.is_imported else " Give --images, or extract with those options."
            raise InputError(
                f"{self.folder.path} needs {needed} ({width} wide), but {source.index.place} "
                f"holds {source.encoder} ({source.width} wide).{cure}"
            )

    @cached_property
    def image_encoder(self) -> ImageBackbone:
        encoder = ImageBackbone(self.description.encoder)
        encoder.model.run_eagerly = self._is_eager
        return encoder

    @cached_property
    def _explaining(self) -> keras.Model:
        model = with_attention(self.model)
        model.jit_compile, model.run_eagerly = suits_xla(model), self._is_eager
        return model


def load(path: PathLike, compiled: bool = True) -> Run:
    """Open a run folder.

    Args:
        compiled: Whether the first `ask` takes a few seconds to make the later ones fast.
            Turn it off for a question or two.
    """
    return Run(path, compiled=compiled)
