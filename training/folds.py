"""Scoring and calibrating a model that trains on every question, by models that did not."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import keras

from keras_vqa.answering import Run
from keras_vqa.console import note, progress_bar, silenced
from keras_vqa.preprocessing import TrainingRecord
from keras_vqa.questions import QuestionSet
from keras_vqa.scoring import score_answers
from keras_vqa.settings import Settings
from keras_vqa.training.calibration import Calibration, calibrate
from keras_vqa.training.data import TrainingData
from keras_vqa.training.job import Build, Job
from keras_vqa.training.validation import Validation

_ENOUGH_QUESTIONS = 1000  # No further fold is trained once so many have been held out.


@dataclass(frozen=True)
class HeldOut:
    """What held-out questions say of a model."""

    scores: dict[str, Any]
    calibration: Calibration

    @classmethod
    def of(cls, validations: list[Validation], settings: Settings) -> "HeldOut":
        """From trained models, each with questions of its own."""
        calibration = calibrate(validations, settings)
        answers = [answer for each in validations for answer in each.final_answers(calibration)]
        sets = [each.batches.questions for each in validations]
        questions = sets[0].holding(question for each in sets for question in each)
        return cls(score_answers(answers, questions), calibration)


def cross_validate(
    data: TrainingData, settings: Settings, init_from: Run | None, model: Build | None
) -> HeldOut | None:
    """Train again without each share of the photos in turn. None if there are too few of them."""
    record = init_from.preprocessor.record if init_from else TrainingRecord()
    folds = list(_folds(data, settings.folds, record)) if record else []
    if not folds:
        return None
    count, validations = sum(map(len, folds)), []
    note(f"Calibrating: {len(folds)} more training(s), which hold out {count:,} questions in all")
    with progress_bar("Calibrating", len(folds) * settings.epochs) as advance, silenced():
        for held in folds:
            images = set(held.images)
            train = data.train.holding(q for q in data.train if q.image not in images)
            part = replace(data, train=train, validation=held)
            job = Job(part, settings.override({"devices": "one"}), init_from, model)
            job.validation.is_scoring = False  # The last epoch is the one that counts.
            job.run(callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: advance(1))])
            validations.append(job.validation)
            job.validation.set_model(None)  # Lets go of the optimiser.
    found = HeldOut.of(validations, settings)
    return replace(found, scores=found.scores | {"folds": len(folds)})


def _folds(data: TrainingData, count: int, record: TrainingRecord) -> Iterator[QuestionSet]:
    """Copies of a photo stay together. One that an earlier run has learned is in no fold."""
    roles = zip(data.train, record.roles(data.train, data.features), strict=True)
    unseen = [question for question, role in roles if role != "train" and not question.is_extra]
    photo = {image: data.features.content_key(image) for image in data.train.images}
    photos = list(dict.fromkeys(photo[image] for image in sorted({q.image for q in unseen})))
    random.Random(0).shuffle(photos)
    held_out = 0
    for fold in range(min(count, len(photos)) if len(set(photo.values())) > 1 else 0):
        chosen = set(photos[fold::count])
        held = data.train.holding(q for q in unseen if photo[q.image] in chosen)
        yield held
        if (held_out := held_out + len(held)) >= _ENOUGH_QUESTIONS:
            return
