"""Which questions and photos a model has been trained on."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from keras_vqa.console import note
from keras_vqa.features import FeatureSource
from keras_vqa.questions import QuestionSet
from keras_vqa.text import tokenize


def _no_keys() -> np.ndarray:
    return np.zeros(0, "uint64")


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """64-bit digests, which give away neither a photo nor a name. A photo is known by content.

    Attributes:
        questions: Of each training question's words and photo.
        photos: Of the training photos.
        validation_photos: Of the photos that were only validated on.
    """

    questions: np.ndarray = field(default_factory=_no_keys)
    photos: np.ndarray = field(default_factory=_no_keys)
    validation_photos: np.ndarray = field(default_factory=_no_keys)

    def adding(
        self, train: QuestionSet, validation: QuestionSet | None, features: FeatureSource
    ) -> "TrainingRecord":
        """This record, after more training."""
        questions, photos = _keys(train, features)
        photos = np.union1d(self.photos, photos)
        held = _keys(validation, features)[1] if validation else _no_keys()
        return TrainingRecord(
            np.union1d(self.questions, questions),
            photos,
            np.setdiff1d(np.union1d(self.validation_photos, held), photos),
        )

    def overlap(self, questions: QuestionSet, features: FeatureSource) -> dict[str, int]:
        """How many of these `questions`, and of their `photos`, were trained on."""
        asked, photos = _keys(questions, features)
        return {
            "questions": int(np.isin(asked, self.questions).sum()),
            "photos": len(np.intersect1d(photos, self.photos)),
        }

    def roles(self, questions: QuestionSet, features: FeatureSource) -> list[str]:
        """For each question, whether its photo was used to `train` or `validate`, or is `new`."""
        photos = _keys(questions, features)[1]
        known = [np.isin(photos, self.photos), np.isin(photos, self.validation_photos)]
        return np.select(known, ["train", "validate"], "new").tolist()


def warn_of_overlap(overlap: dict[str, int], questions: QuestionSet) -> None:
    """Say so, if a score on `questions` is partly one on the training data."""
    if overlap["photos"]:
        note(
            f"Warning: the model was trained on {overlap['questions']:,} of the {len(questions):,} "
            f"questions in {questions.source}, and on {overlap['photos']:,} of their photos. "
            "Expect a lower score on new photos."
        )


def _keys(questions: QuestionSet, features: FeatureSource) -> tuple[np.ndarray, np.ndarray]:
    """A digest of each question, and of each question's photo."""
    photo = {image: _digest(features.content_key(image)) for image in questions.images}
    text = {t: _digest(" ".join(tokenize(t, True)).encode()) for t in {q.text for q in questions}}
    photos = np.array([photo[question.image] for question in questions], "uint64")
    return photos ^ np.array([text[question.text] for question in questions], "uint64"), photos


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
