"""The questions on which quantising is tried."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import fmean
from typing import Any

from keras_vqa.answering import Run
from keras_vqa.console import note, progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features import Features, Images
from keras_vqa.photos import PhotoFolders
from keras_vqa.questions import Question, QuestionSet, has_embedded_photos
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split
from keras_vqa.scoring import Ranking, accuracies

_MOST_QUESTIONS = 2000


@dataclass(frozen=True)
class Validation:
    """Questions with answers, photo by photo.

    Attributes:
        source: Gives an image's file, or its imported features.
    """

    questions: QuestionSet
    groups: list[list[Question]]
    source: Callable[[str], Any]

    @classmethod
    def of(cls, run: Run, given: Questions, images: Images, features: Features) -> "Validation":
        questions = default_split(as_questions(given), "val")
        questions.require_answers()
        if not len(questions):
            raise InputError(f"{questions.source} has no questions.")
        if "choices" in run.signature and not all(question.choices for question in questions):
            raise InputError(f"This model picks among choices. Give {questions.source} some.")
        by_image = defaultdict(list)
        for question in questions:
            by_image[question.image].append(question)
        groups = random.Random(0).sample(list(by_image.values()), len(by_image))
        chosen = cls(questions, groups, _source(run, questions, images, features))
        if len(questions) > _MOST_QUESTIONS:
            note(f"Validating on about {_MOST_QUESTIONS:,} of {len(questions):,} questions.")
        return chosen.first(_MOST_QUESTIONS)

    def first(self, count: int) -> "Validation":
        """As few whole photos as have so many questions."""
        totals = accumulate(map(len, self.groups))
        return replace(self, groups=self.groups[: 1 + sum(total < count for total in totals)])

    def photos(self, label: str) -> Iterator[tuple[Any, list[Question]]]:
        """What `ExportedModel.predict` takes, under a progress bar."""
        with progress_bar(label, len(self.groups)) as advance:
            for group in self.groups:
                yield self.source(group[0].image), group
                advance(1)

    def score(self, rankings: list[Ranking]) -> float:
        """The accuracy in percent."""
        asked = self.questions.holding(question for group in self.groups for question in group)
        return 100 * fmean(accuracies([ranking[0].answer for ranking in rankings], asked))


def _source(
    run: Run, questions: QuestionSet, images: Images, features: Features
) -> Callable[[str], Any]:
    if run.preprocessor.encoder.is_imported:
        return run.open_features(questions, images, features).__getitem__
    if images is None or has_embedded_photos(questions):
        images = questions.photos or None
    if images is None or features is not None:
        raise InputError(
            "The backbone is quantised too, so give the validation photos as `images`, and no "
            "`features`."
        )
    photos = PhotoFolders(images)
    positions = photos.index.positions(questions.images)
    return lambda image: photos.path(positions[image])
