"""One model with its batches, ready for `model.fit`."""

from collections.abc import Sequence

import keras

from keras_vqa.allocator import keep_freed_memory
from keras_vqa.answering import Run
from keras_vqa.batches import Batches
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.models import (
    build_model,
    set_feature_statistics,
    set_text_vectors,
    set_word_vectors,
    transfer_weights,
)
from keras_vqa.models.building import precision
from keras_vqa.runs.folder import RunDescription
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary
from keras_vqa.training.callbacks import Validation
from keras_vqa.training.compiling import compile_for_training
from keras_vqa.training.data import TrainingData
from keras_vqa.training.devices import open_devices, precision_policy


class Job:
    """Builds everything that follows from some data and settings.

    Attributes:
        trainer: The compiled model, at the training precision and on the training devices.
        candidate: A plain float32 model that gets the trainer's weights after each epoch.
    """

    def __init__(
        self, data: TrainingData, settings: Settings, init_from: Run | None = None
    ) -> None:
        keep_freed_memory()
        self.data, self.settings = data, data.suit(settings)
        settings, features = self.settings, data.features
        self.devices, self.vocabulary = open_devices(settings), Vocabulary.fit(data.train, settings)
        reading = (features, self.vocabulary, settings)
        self.batches = Batches(data.train, *reading, training=True, replicas=self.devices.replicas)
        self._held = Batches(data.validation, *reading) if data.validation else None

        keras.utils.set_random_seed(settings.seed)
        with precision("float32"):
            self.candidate = build_model(settings, self.vocabulary, features.width)
        set_feature_statistics(self.candidate, features, data.train.images)
        set_text_vectors(self.candidate, self.vocabulary, features, data.train.images)
        if data.word_vectors:
            set_word_vectors(self.candidate, self.vocabulary, data.word_vectors)
        if init_from is not None:
            self._start_from(init_from)
        self.validation = Validation(self.candidate, self._held, self.vocabulary, self.devices)

        weights = self.candidate.get_weights()
        with self.devices.building(), precision(precision_policy(settings)):
            model = build_model(settings, self.vocabulary, features.width)
            model.set_weights(weights)
            self.trainer = compile_for_training(
                model, settings, len(self.batches), self.devices.jit_compile
            )
            self.trainer.optimizer.build(self.trainer.trainable_variables)

    @property
    def description(self) -> RunDescription:
        features = self.data.features
        return RunDescription(
            self.settings, self.vocabulary, features.encoder, features.width, self.data.fingerprint
        )

    def run(
        self,
        initial_epoch: int = 0,
        epochs: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> keras.callbacks.History:
        """Train. The callbacks see `val_accuracy` in each epoch's logs."""
        with self.devices.fitting(self.trainer):
            return self.trainer.fit(
                self.devices.feed(self.batches, initial_epoch),
                steps_per_epoch=len(self.batches),
                initial_epoch=initial_epoch,
                epochs=epochs or self.settings.epochs,
                callbacks=[self.validation, *callbacks],
                shuffle=False,
                verbose=0,
            )

    def describe(self) -> None:
        """Print the data's counts, and the best accuracy that the answer vocabulary allows."""
        for name, batches in (("Training", self.batches), ("Validation", self._held)):
            if batches is None:
                note(f"{name}: none, so the last epoch is kept")
                continue
            questions = batches.questions
            note(
                f"{name}: {len(questions):,} questions on {len(questions.images):,} "
                f"images; accuracy ceiling {batches.encoded.ceiling():.1f}%"
            )
        words, answers = self.vocabulary.words[2:], self.vocabulary.answers
        note(f"Vocabulary: {len(words):,} words" + f", {len(answers):,} answers" * bool(answers))
        if self.data.word_vectors:
            covered = sum(word in self.data.word_vectors for word in words)
            note(f"GloVe covers {covered:,} of the words ({covered / max(1, len(words)):.1%})")

    def _start_from(self, run: Run) -> None:
        run.check_features(self.data.features)
        try:
            found = transfer_weights(self.candidate, self.vocabulary, run.model, run.vocabulary)
        except ValueError as error:
            raise InputError(
                f"Cannot start from {run.folder.path}: {error}. Leave out --preset, --glove and "
                "changes of size, to use that run's own settings."
            ) from None
        note(f"From {run.folder.path}: {found['words']:,} words, {found['answers']:,} answers")
