"""Searching over settings with keras-tuner."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import keras_tuner

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike, locked, write_json
from keras_vqa.settings import Settings
from keras_vqa.training.data import TrainingData
from keras_vqa.training.job import Job
from keras_vqa.training.spaces import Range, Space, checked_space

OBJECTIVE = keras_tuner.Objective("val_accuracy", "max")

DEFAULT_SPACE: Space = {
    "siamese.output": [0.0, 1.0, 3.0, 10.0, 30.0],
    "dropout.rate": Range(0.1, 0.6),
    "encoder.depth": [1, 2, 3],
    "encoder.paths": [1, 2, 4],
    "encoder.units": [128, 256],
    "model.fusion_units": [256, 512, 1024],
    "optimizer.learning_rate": Range(3e-4, 5e-3),
}


class VQAHyperModel(keras_tuner.HyperModel):
    """A search space over settings, for any keras-tuner tuner with `objective=OBJECTIVE`.

    `tuner.search()` needs no arguments: the data is prepared once, and held here.

    Args:
        data: From `keras_vqa.training.prepare`, with validation questions.
        settings: The values of the settings that do not vary.
        space: For each setting that does, a list of values or a `Range`.
    """

    def __init__(self, data: TrainingData, settings: Settings, space: Space | None = None) -> None:
        super().__init__()
        if data.validation is None:
            raise InputError("Tuning needs validation data: give --val, or a `validation_share`.")
        self.data, self.settings = data, settings
        self.space = checked_space(space or DEFAULT_SPACE, settings)

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        self.settings_for(hp)

    def settings_for(self, hp: keras_tuner.HyperParameters) -> Settings:
        return self.settings.override({key: _draw(hp, key, v) for key, v in self.space.items()})

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        self._job = Job(self.data, self.settings_for(hp))
        return self._job.trainer

    def fit(self, hp: Any, model: keras.Model, **options: Any) -> keras.callbacks.History:
        """Train the model that `build` last returned. Takes `epochs` and `callbacks`."""
        if model is not self._job.trainer:
            raise ValueError("`fit` trains the model that `build` returned last.")
        options.pop("verbose", None)
        return self._job.run(**options)


def _draw(hp: keras_tuner.HyperParameters, key: str, values: Any) -> Any:
    if not isinstance(values, Range):
        if all(type(value) in (int, float) for value in values):
            return hp.Choice(key, values)
        return hp.Choice(key, ["null" if value is None else str(value) for value in values])
    kind = hp.Int if isinstance(values.low, int) else hp.Float
    return kind(key, *values, sampling="log" if 0 < 10 * values.low <= values.high else "linear")


def tune(
    data: TrainingData,
    settings: Settings,
    out: PathLike,
    space: Space | None = None,
    search: str = "random",
    trials: int = 20,
    after_run: Callable[[], None] | None = None,
) -> dict[str, Any]:
    """Search, and write the best settings to `out/best.json`. The same call again goes on.

    Args:
        search: `random`, `bayesian` or `hyperband`. Hyperband ignores `trials` and trains for at
            most `settings.epochs`.
        after_run: Called when a trial is saved.

    Returns:
        The best trial's validation `accuracy` and the `settings` that varied. A worker of
        keras-tuner's distributed mode writes no file.
    """
    tuners = {
        "random": (keras_tuner.RandomSearch, {"max_trials": trials}),
        "bayesian": (keras_tuner.BayesianOptimization, {"max_trials": trials}),
        "hyperband": (keras_tuner.Hyperband, {"max_epochs": settings.epochs}),
    }
    if search not in tuners:
        raise InputError(f"The search must be one of {', '.join(tuners)}. Received: {search}")
    model, (kind, budget) = VQAHyperModel(data, settings, space), tuners[search]
    # keras-tuner would reload any project of the same name, with its old space.
    identity = repr((data.fingerprint, settings.flat(), sorted(model.space.items())))
    project = f"{search}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    with _guarding(Path(out, project)), contextlib.redirect_stdout(sys.stderr):
        tuner = _reporting(kind, after_run)(
            model,
            OBJECTIVE,
            seed=settings.seed + 1,  # It takes 0 for no seed.
            directory=str(out),
            project_name=project,
            **budget,
        )
        tuner.search(verbose=0)
    best = tuner.oracle.get_best_trials()[0]
    chosen = data.suit(model.settings_for(best.hyperparameters)).flat()
    if hasattr(tuner.oracle, "trials"):  # Workers have only a client of the chief's oracle.
        write_json(Path(out, "best.json"), chosen)
    varied = {key: chosen[key] for key in model.space}
    return {"accuracy": round(100 * best.score, 2), "settings": varied}


@contextlib.contextmanager
def _guarding(project: Path) -> Iterator[None]:
    """keras-tuner takes no lock, and rewrites its state in place, where a kill would destroy it."""
    shared = "KERASTUNER_ORACLE_IP" in os.environ
    busy = f"Another process is searching in {project.parent}."
    with (
        contextlib.nullcontext() if shared else locked(project, busy),
        mock.patch("keras_tuner.src.utils.save_json", write_json),
    ):
        yield


def _reporting(kind: Any, after_run: Callable[[], None] | None) -> Any:
    class ReportingTuner(kind):
        """Prints each trial, and stops at the first that fails rather than passing over it."""

        def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
            values = ", ".join(
                f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}"
                for k, v in trial.hyperparameters.values.items()
            )
            try:
                histories = super().run_trial(trial, *args, **kwargs)
            except Exception as error:
                raise _TrialFailedError(
                    f"Trial {trial.trial_id} ({values}) failed: {error}"
                ) from error
            accuracy = max(histories[0].history["val_accuracy"])
            note(f"Trial {trial.trial_id}: {accuracy:.1%} with {values}")
            return histories

        def on_trial_end(self, trial: Any) -> None:
            super().on_trial_end(trial)
            if after_run:
                after_run()

    return ReportingTuner


class _TrialFailedError(keras_tuner.errors.FatalError, InputError):
    """keras-tuner lets only its own `FatalError` through."""
