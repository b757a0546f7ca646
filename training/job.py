"""One model with its batches, ready for `model.fit`."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import keras

from keras_vqa.answering import Run
from keras_vqa.backbones.readers import reading_sizes
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.models import logits_only, set_word_vectors, transfer_weights
from keras_vqa.models.adapter import initialize_adapter
from keras_vqa.models.building import build_family, precision
from keras_vqa.models.families import family_of
from keras_vqa.models.outputs import with_named_outputs
from keras_vqa.models.weights import TrainingSample
from keras_vqa.preprocessing import Preprocessor, TrainingRecord
from keras_vqa.preprocessing.feeding import as_expected
from keras_vqa.preprocessing.record import warn_of_overlap
from keras_vqa.reading.cache import Readings
from keras_vqa.runs import RunDescription
from keras_vqa.runs.model_file import loading_obstacle
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.text import Vocabulary
from keras_vqa.training.compiling import compile_for_training, decay_callback, with_siamese_loss
from keras_vqa.training.data import TrainingData
from keras_vqa.training.devices import describe, open_devices, precision_policy
from keras_vqa.training.validation import Validation

Build = Callable[[Preprocessor], keras.Model]

_SAMPLED_READINGS = 2048


class Job:
    """Builds everything that follows from some data and settings.

    Args:
        init_from: A run whose weights, words and answers to start from.
        model: Builds a user's own model, in place of the settings' family.
        resumed: The preprocessor of the run that this goes on with.

    Attributes:
        trainer: The compiled model, at the training precision and on the training devices.
        candidate: A plain float32 model that gets the trainer's weights after each epoch.
        validation: The callback that scores it.
    """

    def __init__(
        self,
        data: TrainingData,
        settings: Settings,
        init_from: Run | None = None,
        model: Build | None = None,
        resumed: Preprocessor | None = None,
    ) -> None:
        self.data, self.devices = data, open_devices(settings)
        settings = data.with_word_vectors(settings)
        if model is not None:
            settings = settings.override({"model.family": OWN_MODEL})
        given = resumed or _fit_preprocessor(data, settings, init_from)
        given = replace(given, settings=settings)

        with _seeded(settings.seed), precision("float32"):
            self.candidate, built = _build(model, given)
        self.preprocessor = given.suited_to(built) if model else given
        self.settings, self.vocabulary = self.preprocessor.settings, self.preprocessor.vocabulary
        reading = (data.features, self.candidate)
        self.batches = self.preprocessor.batches(
            data.train, *reading, training=True, replicas=self.devices.replicas
        )
        self._held = (
            self.preprocessor.batches(data.validation, *reading) if data.validation else None
        )
        for batches in filter(None, (self.batches, self._held)):
            if isinstance(batches.readings, Readings):
                batches.readings.release()
        self.validation = Validation(self.candidate, self._held, self.vocabulary, self.devices)
        if resumed is None:
            self._initialize(init_from, is_own=model is not None)

        weights = self.candidate.get_weights()
        with _seeded(settings.seed), self.devices.building(), precision(precision_policy(settings)):
            named, built = _build(model, given)
            named.set_weights(weights)
            self.trainer = self._compiled(named, built)
            self.trainer.optimizer.build(self.trainer.trainable_variables)
        self.batches.finish = partial(as_expected, model=self.trainer)

    @property
    def description(self) -> RunDescription:
        blend = 1.0, float(self.settings.adapter.new_answers)
        return RunDescription(self.preprocessor, self.data.fingerprint, blend=blend)

    def run(
        self,
        initial_epoch: int = 0,
        epochs: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> keras.callbacks.History:
        """Train. The callbacks see `val_accuracy` and `val_loss` in each epoch's logs."""
        decay = [decay_callback(self.settings)] if self.settings.optimizer.decay != 1 else []
        with self.devices.fitting(self.trainer):
            return self.trainer.fit(
                self.devices.feed(self.batches, initial_epoch),
                steps_per_epoch=len(self.batches),
                initial_epoch=initial_epoch,
                epochs=epochs or self.settings.epochs,
                callbacks=[*decay, self.validation, *callbacks],
                shuffle=False,
                verbose=0,
            )

    def do_without_xla(self) -> None:
        """On TensorFlow, spares the time to compile, and memory that XLA never gives back."""
        if keras.backend.backend() == "tensorflow":
            self.trainer.jit_compile = self.validation.candidate.jit_compile = False

    def describe(self) -> None:
        """Print the data's counts, the best accuracy that the answers allow, and the device."""
        for name, batches in (("Training", self.batches), ("Validation", self._held)):
            if batches is None:
                how = ", and scored by `folds`" * bool(self.settings.folds)
                note(f"{name}: none, so the last epoch is kept{how}")
                continue
            questions = batches.questions
            note(
                f"{name}: {len(questions):,} questions on {len(questions.images):,} "
                f"images; accuracy ceiling {batches.encoded.ceiling():.1f}%"
            )
        if self.data.validation and (record := self.preprocessor.record):
            warn_of_overlap(
                record.overlap(self.data.validation, self.data.features), self.data.validation
            )
        words, answers = self.vocabulary.words[2:], self.vocabulary.answers
        note(f"Vocabulary: {len(words):,} words" + f", {len(answers):,} answers" * bool(answers))
        if self.data.word_vectors:
            covered = sum(word in self.data.word_vectors for word in words)
            note(f"GloVe covers {covered:,} of the words ({covered / max(1, len(words)):.1%})")
        note(describe(self.settings))
        if self.settings.model.family == OWN_MODEL and (
            obstacle := loading_obstacle(keras.saving.serialize_keras_object(self.candidate))
        ):
            raise InputError(f"This model could not be loaded once trained. {obstacle}")

    def _initialize(self, source: Run | None, is_own: bool) -> None:
        data, model = self.data, self.candidate
        sample = TrainingSample(
            data.features, data.train.images, data.word_vectors, self.batches.encoded.mean_targets()
        )
        sample.standardize(model)
        if not is_own and hasattr(family := family_of(self.settings), "initialize"):
            family.initialize(model, self.settings, self.vocabulary, sample)
        if not is_own and (readings := self.batches.readings) is not None:
            places = range(0, len(data.train), 1 + len(data.train) // _SAMPLED_READINGS)
            vectors = [readings[place].vector for place in places]
            initialize_adapter(model, self.vocabulary, data.features.encoder, vectors)
        if data.word_vectors:
            set_word_vectors(model, self.vocabulary, data.word_vectors)
        if source is None:
            return
        try:
            transfer_weights(model, self.vocabulary, source.model, source.vocabulary)
        except ValueError as error:
            raise InputError(
                f"Cannot start from {source.name}: {error}. Leave out `preset`, `glove` and "
                "changes of size, to use that run's own settings."
            ) from None

    def _compiled(self, named: keras.Model, built: keras.Model) -> keras.Model:
        """A model that its builder compiled keeps its own optimiser and loss."""
        if not built.compiled:
            steps, jit_compile = len(self.batches), self.devices.jit_compile
            return compile_for_training(logits_only(named), self.settings, steps, jit_compile)
        if (trainer := with_siamese_loss(built, self.settings)) is not built:
            trainer.compile(built.optimizer, built.loss, jit_compile=built.jit_compile)
        return trainer


def _build(model: Build | None, preprocessor: Preprocessor) -> tuple[keras.Model, keras.Model]:
    """The model with named outputs, and as its builder returned it."""
    settings, vocabulary = preprocessor.settings, preprocessor.vocabulary
    if model is None:
        reading = reading_sizes(preprocessor.encoder)
        return (build_family(settings, vocabulary, preprocessor.feature_width, reading),) * 2
    built = model(preprocessor)
    return with_named_outputs(built, len(vocabulary.answers)), built


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras seeds each initializer and dropout layer from Python's generator, which is put back."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)


def _fit_preprocessor(data: TrainingData, settings: Settings, source: Run | None) -> Preprocessor:
    vocabulary = Vocabulary.fit(data.train, settings)
    if source is None:
        fitted = Preprocessor.fit(data.train, data.features, settings, vocabulary)
        return replace(
            fitted, record=TrainingRecord().adding(data.train, data.validation, data.features)
        )
    earlier = source.preprocessor
    earlier.check_features(data.features, source.name)
    _warn_of_forgetting(data, vocabulary, source)
    fitted = Preprocessor.fit(
        data.train, data.features, settings, vocabulary.after(earlier.vocabulary)
    )
    record = earlier.record and earlier.record.adding(data.train, data.validation, data.features)
    if record is None and data.validation:
        note(
            f"{source.name} does not record what it was trained on. If that included some "
            "of the validation photos, the validation score will be too high."
        )
    return replace(fitted, sizes=earlier.sizes or fitted.sizes, record=record)


def _warn_of_forgetting(data: TrainingData, new: Vocabulary, source: Run) -> None:
    """A model keeps only what it goes on being trained on."""
    path, old, record = source.name, source.vocabulary, source.preprocessor.record
    note(
        f"From {path}: {len(old.words) - 2:,} words"
        + f", {len(old.answers):,} answers" * bool(old.answers)
    )
    shares = {
        "answers": (
            sum(new.answer_id(answer) is not None for answer in old.answers),
            len(old.answers),
        )
    }
    if record is not None:
        shares["training questions"] = (
            record.overlap(data.train, data.features)["questions"],
            len(record.questions),
        )
    if lacking := [
        f"{kept:,} of its {total:,} {name}"
        for name, (kept, total) in shares.items()
        if kept < 0.8 * total
    ]:
        note(
            f"Warning: these questions will make the model forget much of what {path} knows, since "
            f"they hold only {' and '.join(lacking)}. To add to a model, train on its old "
            "files and the new ones together."
        )
