"""Searching with keras-tuner, over settings and over a user's own hyperparameters."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import keras_tuner
from keras_tuner import HyperParameters
from keras_tuner.engine.trial import Trial

from keras_vqa.console import note, silenced
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike, write_json
from keras_vqa.outputs import check_output
from keras_vqa.preprocessing import Preprocessor
from keras_vqa.scoring import accuracies, interval
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.training.checkpoints import restore_checkpoint, save_checkpoint
from keras_vqa.training.data import TrainingData
from keras_vqa.training.devices import describe
from keras_vqa.training.job import Build, Job
from keras_vqa.training.oracles import OBJECTIVE, ORACLES, role, run_search
from keras_vqa.training.processes import run_in_child
from keras_vqa.training.spaces import (
    DEFAULT_SPACE,
    Range,
    Space,
    checked_space,
    default_space,
    refuse_unread_in,
)

__all__ = ["DEFAULT_SPACE", "OBJECTIVE", "Range", "VQAHyperModel", "tune"]

TunableBuild = Callable[[Preprocessor, HyperParameters], keras.Model]


class VQAHyperModel(keras_tuner.HyperModel):
    """A search space for any keras-tuner tuner with `objective=OBJECTIVE`.

    `tuner.search()` needs no arguments: the data is prepared once, and held here.

    Args:
        data: From `keras_vqa.training.prepare`, with validation questions.
        settings: The values of the settings that do not vary.
        space: For each setting that does, a list of values or a `Range`. One that the model does
            not read is refused. By default, those of `DEFAULT_SPACE` that it reads.
        model: `model(preprocessor, hp)` builds a Keras model of your own, and may draw
            hyperparameters from `hp`. With `space={}`, only those vary.

    Example:
        ```python
        settings = keras_vqa.preset("small")
        data = keras_vqa.training.prepare("questions.csv", settings, images="photos")
        space = VQAHyperModel(data, settings, {"dropout.rate": [0.2, 0.5]})
        keras_tuner.GridSearch(space, objective=OBJECTIVE, directory="search").search()
        ```
    """

    def __init__(
        self,
        data: TrainingData,
        settings: Settings,
        space: Space | None = None,
        model: TunableBuild | None = None,
    ) -> None:
        super().__init__()
        if (data := data.with_validation(settings)).validation is None:
            raise InputError(
                "Tuning needs validation data: give `validation`, or a `validation_share`."
            )
        if model is not None:
            settings = settings.override({"model.family": OWN_MODEL})
        self.data, self.settings, self.model = data, settings, model
        if space is None or not (space or model):
            self.space = default_space(settings, data, self.builder(HyperParameters()))
        else:
            self.space = checked_space(space, settings)
            refuse_unread_in(self.space, settings, data=data, model=self.builder(HyperParameters()))

    def declare_hyperparameters(self, hp: HyperParameters) -> None:
        """Tell a tuner of the settings that vary."""
        self.settings_for(hp)

    def settings_for(self, hp: HyperParameters) -> Settings:
        """The settings with the values that `hp` holds."""
        return self.settings.override({key: _draw(hp, key, v) for key, v in self.space.items()})

    def builder(self, hp: HyperParameters) -> Build | None:
        """Your `model` with the values that `hp` holds, as `keras_vqa.train` takes it."""
        model = self.model
        return None if model is None else lambda preprocessor: model(preprocessor, hp)

    def build(self, hp: HyperParameters) -> keras.Model:
        """One trial's compiled model."""
        self._job = Job(self.data, self.settings_for(hp), model=self.builder(hp))
        return self._job.trainer

    def fit(self, hp: Any, model: keras.Model, **options: Any) -> keras.callbacks.History:
        """Train the model that `build` last returned. Takes `epochs` and `callbacks`."""
        if model is not self._job.trainer:
            raise ValueError("`fit` trains the model that `build` returned last.")
        options.pop("verbose", None)
        return self._job.run(**options)


def _draw(hp: HyperParameters, key: str, values: Any) -> Any:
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
    *,
    model: TunableBuild | None = None,
    overwrite: bool = False,
    verbose: int = 1,
) -> dict[str, Any]:
    """Search, and write the best settings to `out/best.json`. The same call again goes on.

    Each trial trains in a child process, so memory does not grow with their number.

    Args:
        data, settings, space, model: As for `VQAHyperModel`.
        search: `random`, `bayesian` or `hyperband`. Hyperband ignores `trials` and trains for at
            most `settings.epochs`.
        overwrite: Replace a best.json that no search wrote.
        verbose: 0 prints nothing.

    Returns:
        The best trial's validation `accuracy` with its 95 % `interval`, and the `settings` that
        varied. With `model`, also the `hyperparameters` to build the best one with. A worker of
        keras-tuner's distributed mode writes no file, and returns the best so far, if any.

    Example:
        ```python
        settings = keras_vqa.preset("small")
        data = keras_vqa.training.prepare("questions.csv", settings, images="photos")
        print(tune(data, settings, "search", {"dropout.rate": Range(0.1, 0.5)}, trials=5))
        ```
    """
    if search not in ORACLES:
        raise InputError(f"`search` must be one of {', '.join(ORACLES)}. Received: {search}")
    if trials < 1:
        raise InputError(f"`trials` must be at least 1. Received: {trials}")
    read = [each.files for each in (data.train, data.validation) if each]
    out = check_output(out, "search", inputs=read, overwrite=overwrite)
    budget = {"max_epochs": settings.epochs} if search == "hyperband" else {"max_trials": trials}
    with silenced(not verbose):
        tunable = VQAHyperModel(data, settings, space, model)
        project = out / f"{search}-{_identity(tunable)}"
        note(describe(settings))
        best = run_search(
            project,
            search,
            budget | {"seed": settings.seed + 1},  # keras-tuner takes 0 for no seed.
            declare=partial(_declare, tunable),
            run_trial=partial(_run_trial, tunable, project),
        )
    if best is None:
        return {}
    chosen = data.with_word_vectors(tunable.settings_for(best.hyperparameters)).flat()
    if role() != "worker":
        write_json(out / "best.json", chosen)
    result = {
        "accuracy": round(100 * float(best.score), 2),
        "interval": [round(float(best.metrics.get_last_value(end)), 2) for end in ("low", "high")],
        "settings": {key: chosen[key] for key in tunable.space},
    }
    return result | ({"hyperparameters": best.hyperparameters} if model else {})


def _declare(tunable: VQAHyperModel, hp: HyperParameters) -> keras.Model | None:
    """Draw every hyperparameter. Only building a user's model shows which it has."""
    settings, data = tunable.data.with_word_vectors(tunable.settings_for(hp)), tunable.data
    build = tunable.builder(hp)
    return None if build is None else build(Preprocessor.fit(data.train, data.features, settings))


def _identity(tunable: VQAHyperModel) -> str:
    """Differs with the data, the settings, the space and the model, whose trials must not mix."""
    hp, parts = HyperParameters(), []
    if (model := _declare(tunable, hp)) is not None:
        parts = [*model.operations, *([model.optimizer] if model.compiled else [])]
    configs = [(type(part).__name__, _plain(part.get_config())) for part in parts]
    space = sorted(hp.get_config()["space"], key=lambda entry: entry["config"]["name"])
    identity = (tunable.data.fingerprint, tunable.settings.flat(), space, configs)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """The numbers and choices of a layer's configuration. Names are generated, so they differ."""
    return {k: v for k, v in config.items() if isinstance(v, int | float | str) and k != "name"}


def _run_trial(tunable: VQAHyperModel, project: Path, trial: Trial) -> dict[str, float]:
    hp = trial.hyperparameters
    given = (tunable.data, tunable.settings_for(hp), tunable.model, hp, project, trial.trial_id)
    try:
        metrics, trial.hyperparameters = run_in_child(partial(_train, *given))
    except Exception as error:
        raise InputError(f"Trial {trial.trial_id} ({_values(hp)}) failed: {error}") from error
    note(
        f"Trial {trial.trial_id}: {metrics['val_accuracy']:.1%} "
        f"({metrics['low']:.1f} to {metrics['high']:.1f}) with {_values(trial.hyperparameters)}"
    )
    return metrics


def _values(hp: HyperParameters) -> str:
    return ", ".join(
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in hp.values.items()
    )


def _train(
    data: TrainingData,
    settings: Settings,
    model: TunableBuild | None,
    hp: HyperParameters,
    project: Path,
    trial_id: str,
) -> tuple[dict[str, float], HyperParameters]:
    """The best epoch's metrics, and `hp` with whatever else the model has drawn from it."""
    build = None if model is None else lambda preprocessor: model(preprocessor, hp)
    job, scored = Job(data, settings, model=build), []
    if earlier := hp.values.get("tuner/trial_id"):  # Hyperband gives good trials more epochs.
        restore_checkpoint(project / f"trial_{earlier}" / "checkpoint.npz", job.trainer, settings)
    keep = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: scored.append((logs["val_accuracy"], job.validation.answers))
    )
    epochs = hp.values.get("tuner/epochs", settings.epochs)
    job.run(hp.values.get("tuner/initial_epoch", 0), epochs, [keep])
    if epochs < settings.epochs and "tuner/epochs" in hp.values:
        save_checkpoint(project / f"trial_{trial_id}" / "checkpoint.npz", job.trainer, [])
    accuracy, answers = max(scored, key=lambda epoch: epoch[0])
    assert data.validation is not None
    low, high = interval(accuracies(answers, data.validation), data.validation)
    return {"val_accuracy": accuracy, "low": low, "high": high}, hp
