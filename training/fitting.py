"""Training a model into a run folder."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import keras

from keras_vqa.allocator import keep_freed_memory
from keras_vqa.answering import Run
from keras_vqa.answering.folder import RunDescription, RunFolder
from keras_vqa.batches import Batches
from keras_vqa.console import note, progress_bar
from keras_vqa.errors import InputError
from keras_vqa.features import Features, Images
from keras_vqa.files import PathLike
from keras_vqa.models import build_model, set_word_vectors, transfer_weights
from keras_vqa.models.building import precision
from keras_vqa.questions.reading import Questions
from keras_vqa.scoring import score_answers
from keras_vqa.settings import Settings
from keras_vqa.settings import preset as preset_settings
from keras_vqa.text import Vocabulary
from keras_vqa.training.callbacks import Keeper, Progress, Validation, best_epoch
from keras_vqa.training.checkpoints import restore_checkpoint
from keras_vqa.training.compiling import compile_for_training
from keras_vqa.training.data import TrainingData, prepare
from keras_vqa.training.devices import Devices, join_hosts, open_devices, precision_policy


def train(
    questions: Questions,
    *,
    out: PathLike,
    images: Images = None,
    features: Features = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    validation: Questions | None = None,
    glove: PathLike | None = None,
    init_from: PathLike | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Run | None:
    """Train on questions and their photos or features. The same call again goes on from the
    last finished epoch.

    Args:
        preset: By default `default`, or the settings of `init_from`.
        settings: Changes to the preset, such as `{"epochs": 10, "dropout.rate": 0.3}`.
        validation: Questions to choose the best epoch on; see `prepare`.
        glove: Pretrained word vectors in GloVe's text format.
        init_from: A run whose weights to start from, matching words and answers by name.

    Returns:
        The best epoch's model; on every host but the first, None.
    """
    keep_freed_memory()
    join_hosts()
    source = Run(init_from) if init_from else None
    base = source.settings if source and not preset else preset_settings(preset or "default")
    chosen = base.override(settings or {})
    chosen.check()
    RunFolder(out).check_usable()
    data = prepare(
        questions,
        chosen,
        images=images,
        features=features,
        validation=validation,
        glove=glove,
        encoder=source.description.encoder if source else None,
    )
    return fit(data, chosen, out, source, callbacks)


def fit(
    data: TrainingData,
    settings: Settings,
    out: PathLike,
    init_from: Run | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Run | None:
    """`train`, for data that is already prepared."""
    keep_freed_memory()
    settings, folder, devices = data.suit(settings), RunFolder(out), open_devices(settings)
    vocabulary = Vocabulary.fit(data.train, settings)
    batches = Batches(data.train, data.features, vocabulary, settings, True, devices.replicas)
    held = Batches(data.validation, data.features, vocabulary, settings) if data.validation else None
    _describe(data, vocabulary, batches, held)
    with precision("float32"):
        candidate = start_model(data, settings, vocabulary, init_from)
    description = RunDescription(
        settings, vocabulary, data.features.encoder, data.features.width, data.fingerprint
    )
    is_writer = devices.shard[0] == 0
    with folder.claimed(description) if is_writer else nullcontext():
        trainer = _trainer(candidate, description, len(batches), devices)
        history = restore_checkpoint(folder.checkpoint, trainer) if folder.checkpoint.exists() else []
        devices.separate_masks(trainer)
        done, validating = len(history), Validation(candidate, held, vocabulary, devices)
        if done:
            note(f"{out} has finished {done} of {settings.epochs} epochs.")
        steps = len(batches)
        with devices.shared(), progress_bar("Training", settings.epochs * steps, done * steps) as advance:
            keeping = [Keeper(folder, candidate, history), Progress(advance, history)] * is_writer
            if done < settings.epochs:
                trainer.fit(
                    batches.dataset(done, devices.shard),
                    steps_per_epoch=steps,
                    initial_epoch=done,
                    epochs=settings.epochs,
                    callbacks=[validating, *keeping, *callbacks],
                    shuffle=False,
                    verbose=0,
                )
        if not is_writer:
            return None
        candidate.load_weights(folder.model)
        folder.write_history(history)
        if held is not None:
            scores = score_answers(validating.answers(), held.questions)
            folder.write_scores(scores | {"epoch": best_epoch(history)["epoch"]})
    return Run(out, candidate)


def start_model(
    data: TrainingData, settings: Settings, vocabulary: Vocabulary, init_from: Run | None = None
) -> keras.Model:
    """A model with its starting weights, which follow from the seed."""
    keras.utils.set_random_seed(settings.seed)
    model = build_model(settings, vocabulary, data.features.width)
    if data.word_vectors:
        set_word_vectors(model, vocabulary, data.word_vectors)
    if init_from is not None:
        init_from.check_features(data.features)
        try:
            found = transfer_weights(model, vocabulary, init_from.model, init_from.vocabulary)
        except ValueError as error:
            raise InputError(
                f"Cannot start from {init_from.folder.path}: {error}. Leave out --preset, --glove "
                "and changes of size, to use that run's own settings."
            ) from None
        note(f"From {init_from.folder.path}: {found['words']:,} words, {found['answers']:,} answers")
    return model


def _trainer(start: keras.Model, run: RunDescription, steps: int, devices: Devices) -> keras.Model:
    """A compiled copy of `start`, at the run's precision and on its devices."""
    weights = start.get_weights()
    with devices.shared(), precision(precision_policy(run.settings)):
        model = build_model(run.settings, run.vocabulary, run.feature_width)
        model.set_weights(weights)
        trainer = compile_for_training(model, run.settings, steps, devices.jit_compile)
        trainer.optimizer.build(trainer.trainable_variables)
    return trainer


def _describe(data: TrainingData, vocabulary: Vocabulary, *sets: Batches | None) -> None:
    for name, batches in zip(("Training", "Validation"), sets, strict=True):
        if batches is not None:
            questions = batches.questions
            note(
                f"{name}: {len(questions):,} questions on {len(questions.images):,} images; "
                f"accuracy ceiling {batches.encoded.ceiling():.1f}%"
            )
    if data.validation is None:
        note("Validation: none, so the last epoch is kept")
    words = vocabulary.words[2:]
    note(f"Vocabulary: {len(words):,} words, {len(vocabulary.answers):,} answers")
    if data.word_vectors:
        covered = sum(word in data.word_vectors for word in words)
        note(f"GloVe covers {covered:,} of the words ({covered / max(1, len(words)):.1%})")
