"""Scoring and calibrating a model that trains on every question, by models that did not."""

import gc
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras

from keras_vqa.answering import Run
from keras_vqa.console import note, progress_bar, silenced
from keras_vqa.preprocessing import TrainingRecord
from keras_vqa.questions import QuestionSet
from keras_vqa.scoring import accuracies, calibration_bins, calibration_error, score_answers
from keras_vqa.settings import Settings
from keras_vqa.training.calibration import Calibration, calibrate
from keras_vqa.training.data import TrainingData
from keras_vqa.training.job import Build, Job
from keras_vqa.training.validation import Validation

_ENOUGH_QUESTIONS = 1000  # No further fold is trained once so many have been held out.
_QUESTIONS_THAT_REPAY_XLA = 25_000  # Over all epochs.
_FAMILIAR_SHARE = 0.1  # Of the questions about a fold's training photos.


@dataclass(frozen=True)
class HeldOut:
    """What held-out questions say of a model."""

    scores: dict[str, Any]
    calibration: Calibration

    @classmethod
    def of(cls, trained: Sequence[tuple[Validation, QuestionSet]], settings: Settings) -> "HeldOut":
        """From trained models, each with those of its first questions that are to be scored."""
        calibration = calibrate([each for each, _ in trained], settings)
        tops = [x for each, held in trained for x in each.final_answers(calibration)[: len(held)]]
        questions = trained[0][1].holding(question for _, held in trained for question in held)
        answers, confidences = map(list, zip(*tops, strict=True))
        error = calibration_error(calibration_bins(confidences, accuracies(answers, questions)))
        return cls(score_answers(answers, questions) | {"calibration_error": error}, calibration)


def cross_validate(
    data: TrainingData, settings: Settings, init_from: Run | None, model: Build | None
) -> HeldOut | None:
    """Train again without each share of the photos in turn. None if there are too few of them."""
    record = init_from.preprocessor.record if init_from else TrainingRecord()
    if record is None:
        return None
    roles = zip(data.train, record.roles(data.train, data.features), strict=True)
    unseen = data.train.holding(q for q, role in roles if role != "train" and not q.is_extra)
    if not (folds := list(_folds(data, unseen, settings.folds))):
        return None
    count, trained = sum(map(len, folds)), []
    note(f"Calibrating: {len(folds)} more training(s), which hold out {count:,} questions in all")
    with progress_bar("Calibrating", len(folds) * settings.epochs) as advance, silenced():
        counting = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: advance(1))
        for held in folds:
            gc.collect()  # The last trainer refers to itself, and would stay beside the next.
            part = _without(data, held, unseen)
            job = Job(part, settings.override({"devices": "one"}), init_from, model)
            job.validation.is_scoring = False  # The last epoch is the one that counts.
            if len(part.train) * settings.epochs < _QUESTIONS_THAT_REPAY_XLA:
                job.do_without_xla()
            job.run(callbacks=[counting])
            trained.append((job.validation, held))
            for callback in (job.validation, counting):
                callback.set_model(None)  # Lets go of the optimiser.
            del job
    found = HeldOut.of(trained, settings)
    return replace(found, scores=found.scores | {"folds": len(folds)})


def _without(data: TrainingData, held: QuestionSet, unseen: QuestionSet) -> TrainingData:
    """Validates on `held`, and then on a few questions about photos that stay in training.

    Users ask about those too, and a model calibrated on new photos alone doubts itself there.
    """
    images = set(held.images)
    asked = list(dict.fromkeys((q.image, q.text) for q in unseen if q.image not in images))
    stays = set(dict(asked).items())  # A question for each photo.
    spare = [pair for pair in asked if pair not in stays]
    chosen = set(random.Random(0).sample(spare, int(len(spare) * _FAMILIAR_SHARE)))
    rest = [q for q in data.train if q.image not in images]
    return replace(
        data,
        train=held.holding(q for q in rest if (q.image, q.text) not in chosen),
        validation=held.holding([*held, *(q for q in rest if (q.image, q.text) in chosen)]),
    )


def _folds(data: TrainingData, unseen: QuestionSet, count: int) -> Iterator[QuestionSet]:
    """Shares of the questions that no earlier run has learned. Copies of a photo stay together."""
    photo = {image: data.features.content_key(image) for image in data.train.images}
    photos = list(dict.fromkeys(photo[image] for image in sorted(unseen.images)))
    random.Random(0).shuffle(photos)
    held_out = 0
    for fold in range(min(count, len(photos)) if len(set(photo.values())) > 1 else 0):
        chosen = set(photos[fold::count])
        held = data.train.holding(q for q in unseen if photo[q.image] in chosen)
        yield held
        if (held_out := held_out + len(held)) >= _ENOUGH_QUESTIONS:
            return
