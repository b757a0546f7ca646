"""Training a grid of settings over several seeds."""

import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_vqa.answering import Run
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.features import FeatureSource
from keras_vqa.files import PathLike, write_json
from keras_vqa.questions import QuestionSet
from keras_vqa.runs.folder import RunFolder
from keras_vqa.settings import Settings
from keras_vqa.training.comparison import Trial, write_comparison
from keras_vqa.training.data import TrainingData
from keras_vqa.training.fitting import fit
from keras_vqa.training.spaces import Range, Space, checked_space
from keras_vqa.training.studies import Changes


def grid(space: Space, settings: Settings) -> dict[str, Changes]:
    """Every combination of the values. Each setting's first value makes up the baseline."""
    if any(isinstance(values, Range) for values in space.values()):
        raise InputError("An ablation takes lists of values, such as dropout.rate=0.3,0.5.")
    space = checked_space(space, settings)
    combinations = (
        dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())
    )
    return {", ".join(f"{k}={v}" for k, v in changes.items()): changes for changes in combinations}


def ablate(
    data: TrainingData,
    settings: Settings,
    out: PathLike,
    variants: Mapping[str, Changes],
    seeds: Sequence[int] = (0, 1, 2),
    test: tuple[QuestionSet, FeatureSource] | None = None,
    after_run: Callable[[], None] | None = None,
) -> list[dict[str, Any]]:
    """Train each variant with each seed, and write a table and plots to `out`.

    Finished runs are not trained again, also where another study in `out` made them.

    Args:
        variants: Names and changes to `settings`. The first is the baseline.
        test: Questions and their features to score on, in place of the validation data.
            Epochs are still chosen on the validation data.
        after_run: Called when a new run is scored and saved.

    Returns:
        The table's rows.
    """
    if test is None and data.validation is None:
        raise InputError("An ablation needs --test, --val or a `validation_share`.")
    questions: Any
    questions, features = test or (data.validation, data.features)
    scores_name = f"scores-{_digest(list(questions), features.fingerprint(questions.images))}.json"
    plans = {name: _apply(settings, changes) for name, changes in variants.items()}
    trials: dict[str, list[Trial]] = {name: [] for name in plans}
    for number, (seed, name) in enumerate(itertools.product(seeds, plans), 1):
        plan = plans[name].override({"seed": seed})
        key = _digest(data.fingerprint, plan.flat())
        folder = RunFolder(Path(out, "runs", f"{key}-seed{seed}"))
        scores = folder.path / scores_name
        if not scores.exists():
            note(f"Run {number} of {len(seeds) * len(plans)}: {name}, seed {seed}")
            run = _trained(data, plan, folder)
            write_json(scores, run.evaluate(questions, features=features, dropout_gap=True))
            folder.checkpoint.unlink(missing_ok=True)  # Several times the model's size.
            del run
            keras.backend.clear_session()
            if after_run:
                after_run()
        found = json.loads(scores.read_bytes())
        trials[name].append(Trial(seed, folder.path, found, folder.read_history()))
    return write_comparison(trials, Path(out))


def _apply(settings: Settings, changes: Changes) -> Settings:
    gamma = settings.siamese.output or 1.0
    changes = {
        k: gamma if v is None and k.startswith("siamese.") else v for k, v in changes.items()
    }
    changed = settings.override(changes)
    changed.check()
    return changed


def _trained(data: TrainingData, settings: Settings, folder: RunFolder) -> Run:
    if any(folder.path.glob("scores-*.json")):  # It was scored on other questions.
        return Run(folder.path)
    if (run := fit(data, settings, folder.path)) is None:
        raise InputError("An ablation runs on one host.")
    return run


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
