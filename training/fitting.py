"""Training a model into a run folder."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from keras_vqa.allocator import keep_freed_memory
from keras_vqa.answering import Run
from keras_vqa.console import note, progress_bar
from keras_vqa.features import Features, Images
from keras_vqa.files import PathLike
from keras_vqa.questions.reading import Questions
from keras_vqa.runs.folder import RunFolder
from keras_vqa.scoring import score_answers
from keras_vqa.settings import Settings
from keras_vqa.settings import preset as preset_settings
from keras_vqa.training.callbacks import Keeper, Progress, best_epoch
from keras_vqa.training.checkpoints import History, restore_checkpoint
from keras_vqa.training.data import TrainingData, prepare
from keras_vqa.training.devices import join_hosts
from keras_vqa.training.job import Job


def train(
    questions: Questions,
    *,
    out: PathLike,
    images: Images = None,
    features: Features = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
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
        split: The file's split to train on, or several, as in `"train+val"`.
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
    folder, encoder = RunFolder(out), source.description.encoder if source else None
    folder.check_usable()
    if folder.model.exists():  # A run goes on with its encoder, whatever the hub has by now.
        encoder = folder.read_description().encoder
    data = prepare(
        questions,
        chosen,
        images=images,
        features=features,
        split=split,
        validation=validation,
        glove=glove,
        encoder=encoder,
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
    job, folder = Job(data, settings, init_from), RunFolder(out)
    job.describe()
    if not job.devices.is_first:
        job.run(len(_restore(job, folder)), callbacks=callbacks)
        return None
    with folder.claimed(job.description):
        history, epochs, steps = _restore(job, folder), job.settings.epochs, len(job.batches)
        if history:
            note(f"{out} has finished {len(history)} of {epochs} epochs.")
        if len(history) < epochs:
            with progress_bar("Training", epochs * steps, len(history) * steps) as advance:
                keeper = Keeper(folder, job.candidate, history)
                job.run(len(history), callbacks=[keeper, Progress(advance, history), *callbacks])
        job.candidate.load_weights(folder.model)
        if data.validation is not None:
            scores = score_answers(job.validation.answers(), data.validation)
            folder.write_scores(scores | {"epoch": best_epoch(history)["epoch"]})
    return Run(out, job.candidate)


def _restore(job: Job, folder: RunFolder) -> History:
    return restore_checkpoint(folder.checkpoint, job.trainer) if folder.checkpoint.exists() else []
