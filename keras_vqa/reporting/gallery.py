"""A report's examples: a few answers, each with its photo and attention."""

from collections.abc import Sequence
from typing import Any

from keras_vqa.answering import Run
from keras_vqa.features import FeatureSource, Images
from keras_vqa.photos import PhotoFolders
from keras_vqa.pictures import attention_maps, data_url, preview
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.reporting.analysis import Outcome, most_confident

_SIDE = 280


class Gallery:
    """Shows the photos in `images`, or else the questions' own; without either, only text."""

    def __init__(
        self, run: Run, features: FeatureSource, questions: QuestionSet, images: Images
    ) -> None:
        self._run, self._features = run, features
        photos = images or questions.photos
        self._photos = PhotoFolders(photos) if photos else None

    def cards(self, results: Sequence[Outcome]) -> list[dict[str, Any]]:
        """The most confident few, each with its `(data URL, caption)` pictures."""
        return [
            {"result": r, "pictures": self._pictures(r.question)} for r in most_confident(results)
        ]

    def _pictures(self, question: Question) -> list[tuple[str, str]]:
        found = self._photos.index.matches(question.image) if self._photos else []
        if self._photos is None or len(found) != 1:  # A store may hold images that these lack.
            return []
        image = preview(self._photos.path(found[0]), _SIDE)
        answer = self._run.ask(self._features[question.image], question.text, question.choices)
        maps = attention_maps(image, answer.boxes, answer.region_attention)
        return [(data_url(picture), caption) for picture, caption in [(image, ""), *maps]]
