"""Training a model into a run folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras

from keras_vqa.answering import Run
from keras_vqa.console import note, progress_bar, silenced
from keras_vqa.errors import InputError
from keras_vqa.features import Features, Images
from keras_vqa.files import PathLike, locked
from keras_vqa.outputs import check_output
from keras_vqa.questions.reading import Questions
from keras_vqa.runs import RunDescription, RunFolder, write_card
from keras_vqa.runs.folder import FORMAT_VERSION, History
from keras_vqa.scoring import accuracies, interval
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.training.callbacks import Progress, SaveEpoch, best_epoch, write_history_if_free
from keras_vqa.training.checkpoints import restore_checkpoint
from keras_vqa.training.data import TrainingData, prepare
from keras_vqa.training.devices import join_hosts, open_devices
from keras_vqa.training.folds import HeldOut, cross_validate
from keras_vqa.training.job import Build, Job
from keras_vqa.training.resuming import began_as, check_resumable
from keras_vqa.training.starting import starting_settings
from keras_vqa.training.unread import changed_keys, refuse_unread

Callbacks = Sequence[keras.callbacks.Callback]


def train(
    questions: Questions,
    *,
    out: PathLike,
    images: Images = None,
    features: Features = None,
    model: Build | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    validation: Questions | None = None,
    glove: PathLike | None = None,
    init_from: PathLike | None = None,
    callbacks: Callbacks = (),
    skip_missing: bool = False,
    overwrite: bool = False,
    verbose: int = 1,
) -> Run | None:
    """Train on questions and their photos or features. The same call again goes on from the
    last finished epoch.

    Args:
        model: A function from a `Preprocessor` to a Keras model of your own. It is called
            more than once. If it compiles the model, that optimiser and loss are used.
        preset: By default `default`, or the settings of the run in `out` or `init_from`.
        settings: Changes to the preset, such as `{"epochs": 10, "dropout.rate": 0.3}`. One that
            the model does not read is refused.
        split: The file's split to train on, or several, as in `"train+val"`.
        validation: Questions to choose the best epoch on; see `prepare`.
        glove: Pretrained word vectors in GloVe's text format.
        init_from: A run whose weights, words and answers to start from.
        callbacks: Keras callbacks. They see `val_loss`, and `val_accuracy` from 0 to 1, so with
            them a preset that would train on every photo holds out a tenth.
        skip_missing: Leaves out the questions whose photo is missing, and counts them.
        overwrite: Write into a folder that holds other files. A run is never replaced.
        verbose: 0 prints nothing.

    Returns:
        The best epoch's model; on every host but the first, None.

    Example:
        ```python
        run = keras_vqa.train("questions.csv", images="photos", out="run")
        print(run.ask("photo.jpg", "What is on the table?").answer)
        ```
    """
    join_hosts()
    read = [
        questions,
        getattr(questions, "files", None),
        images,
        features,
        validation,
        glove,
        init_from,
    ]
    folder = RunFolder(check_output(out, "run", inputs=read, overwrite=overwrite))
    earlier, changes = folder.earlier_run(), settings or {}
    is_under_way = earlier is not None and folder.checkpoint.exists()
    # Folds start from the same weights as the run did, also when it is resumed.
    needs_source = not is_under_way or (earlier and earlier.preprocessor.settings.folds)
    source = Run(init_from) if init_from and needs_source else None
    if source and not source.is_trained:
        raise InputError(
            f"{source.name} is a pretrained model, not a run. Leave out `init_from`: the preset "
            "`default` starts from one, and the setting `backbone.name` says which."
        )
    before = earlier.preprocessor if earlier else source.preprocessor if source else None

    # A run that goes on has been told what its preset falls back on.
    with silenced(not verbose or before is not None):
        seen = features if before is None else before.encoder
        base = starting_settings(preset, changes, seen, is_own_model=model is not None)
    if before and (preset is None or (earlier and began_as(before.settings, base, changes))):
        base = before.settings
    if callbacks and base.folds and not (earlier or base.validation_share):
        # Callbacks watch validation scores, which folds give only at the end.
        base = base.override({"validation_share": Settings().validation_share})
    chosen, keys = base.override(changes), changed_keys(base, changes)
    if model is None:
        refuse_unread(keys, [chosen])  # Before the photos are encoded.
    with silenced(not verbose):
        data = prepare(
            questions,
            chosen,
            images=images,
            features=features,
            split=split,
            validation=validation,
            glove=glove,
            skip_missing=skip_missing,
            # A run goes on with its backbone, whatever the hub has by now.
            encoder=before.encoder if before else None,
            record=before.record if before else None,
        )
        if data.with_word_vectors(chosen).words.width == chosen.words.width and glove:
            keys.discard("words.width")
        if keys and (model or glove):
            refuse_unread(keys, [chosen], data, model)
        return fit(data, chosen, folder.path, source, callbacks, model, overwrite)


def fit(
    data: TrainingData,
    settings: Settings,
    out: PathLike,
    init_from: Run | None = None,
    callbacks: Callbacks = (),
    model: Build | None = None,
    overwrite: bool = False,
    keep_last: bool = False,
) -> Run | None:
    """`train`, for data that is already prepared.

    Args:
        keep_last: Also keeps the final epoch's model, as `last.keras`.
    """
    folder = RunFolder(check_output(out, "run", overwrite=overwrite))
    settings = data.with_word_vectors(settings)
    if model is not None:
        settings = settings.override({"model.family": OWN_MODEL})
    if not open_devices(settings).is_first:
        job, history = _start(folder, folder.earlier_run(), data, settings, init_from, model)
        job.run(len(history), callbacks=callbacks)
        return None
    with locked(folder.path, f"Another process is training in {folder.path}."):
        earlier = folder.earlier_run()
        job, history = _start(folder, earlier, data, settings, init_from, model)
        _begin(folder, earlier, job, history, init_from)
        epochs, steps = job.settings.epochs, len(job.batches)
        if history:
            note(f"{out} has finished {len(history)} of {epochs} epochs.")
        if len(history) < epochs:

            def latest_interval() -> list[float]:
                assert data.validation is not None
                return interval(
                    accuracies(job.validation.answers, data.validation), data.validation
                )

            with progress_bar("Training", epochs * steps, len(history) * steps) as advance:
                # Ours come last, to keep what the user's have changed and logged.
                ours = (
                    SaveEpoch(folder, job.candidate, history, keep_last),
                    Progress(advance, history, latest_interval),
                )
                job.run(len(history), callbacks=[*callbacks, *ours])
        _finish(folder, job, history, init_from, model)
        counts = {"questions": len(data.train), "photos": len(data.train.images)}
        write_card(folder, folder.read_description(), counts)
    return Run(folder.path, job.candidate)


def _start(
    folder: RunFolder,
    earlier: RunDescription | None,
    data: TrainingData,
    settings: Settings,
    init_from: Run | None,
    model: Build | None,
) -> tuple[Job, History]:
    """The job, and the epochs that it has finished."""
    if earlier is not None:
        check_resumable(folder, earlier, data, settings)
    if earlier is None or not folder.checkpoint.exists():
        return Job(data, settings, init_from, model), []
    own = earlier.preprocessor.settings.override({"epochs": settings.epochs})
    job = Job(data, own, model=model, resumed=earlier.preprocessor)
    return job, restore_checkpoint(folder.checkpoint, job.trainer, own)


def _begin(
    folder: RunFolder,
    earlier: RunDescription | None,
    job: Job,
    history: History,
    source: Run | None,
) -> None:
    """Describe the run to the user and in its folder."""
    job.describe()
    settings = job.settings.override({"epochs": max(len(history), job.settings.epochs)})
    description = replace(
        job.description, preprocessor=replace(job.preprocessor, settings=settings)
    )
    if earlier is None:
        folder.clear()
        if source:  # It stands if no photo is new enough to calibrate on.
            description = _calibrated_as(source.description, description)
    else:
        description = _calibrated_as(earlier, description)
        best = folder.read_model(earlier)  # If it is damaged, say so before training.
        if earlier.format_version < FORMAT_VERSION:
            folder.write_model(best)
    folder.write_description(description)


def _calibrated_as(earlier: RunDescription, run: RunDescription) -> RunDescription:
    known, new = earlier.blend
    blend = known, (new or 1.0) * run.preprocessor.settings.adapter.new_answers
    return replace(run, temperature=earlier.temperature, blend=blend)


def _finish(
    folder: RunFolder, job: Job, history: History, init_from: Run | None, model: Build | None
) -> None:
    """Go back to the best epoch, and score and calibrate it."""
    job.candidate.load_weights(folder.model)
    write_history_if_free(folder, history)
    data, record, found = job.data, job.preprocessor.record, None
    if data.validation is not None:
        found = HeldOut.of([(job.validation, data.validation)], job.settings)
        if record:
            found.scores["trained_on"] = record.overlap(data.validation, data.features)
    elif job.settings.folds and "folds" not in folder.read_scores():  # Each epoch drops that.
        found = cross_validate(data, job.settings, init_from, model)
    if found is None:
        return
    temperature, blend, share = found.calibration
    if share is not None:
        found.calibration.apply(job.candidate)
        folder.write_model(job.candidate)
    folder.write_description(
        replace(folder.read_description(), temperature=temperature, blend=blend)
    )
    folder.write_scores(found.scores | {"epoch": best_epoch(history)["epoch"]})
