"""Training a grid of settings over several seeds."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_vqa.answering import Run
from keras_vqa.console import note, silenced
from keras_vqa.errors import InputError
from keras_vqa.features import FeatureSource
from keras_vqa.files import PathLike, write_json
from keras_vqa.outputs import check_output
from keras_vqa.questions import QuestionSet
from keras_vqa.runs.folder import RunFolder
from keras_vqa.settings import Settings
from keras_vqa.settings.variants import Changes
from keras_vqa.training.callbacks import LAST_MODEL
from keras_vqa.training.comparison import Trial, write_comparison
from keras_vqa.training.data import TrainingData
from keras_vqa.training.devices import describe
from keras_vqa.training.fitting import fit
from keras_vqa.training.processes import run_in_children
from keras_vqa.training.spaces import Range, Space, checked_space
from keras_vqa.training.studies import apply_variant
from keras_vqa.training.unread import refuse_unread, sketch

Scored = tuple[QuestionSet, FeatureSource]

# In a model's config, what differs each time that it is built.
_GENERATED = re.compile(r'_\d+(?=")|"shared_object_id": \d+|keras_tensor[^"]*')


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
    test: Scored | None = None,
    *,
    jobs: int = 1,
    overwrite: bool = False,
    verbose: int = 1,
) -> list[dict[str, Any]]:
    """Train each variant with each seed, and write tables and plots to `out`.

    Each run trains in a process of its own. Finished runs are not trained again, also where
    another study in `out` made them.

    Args:
        variants: Names and changes to `settings`. The first is the baseline.
        test: Questions and their features to score on, in place of the validation data.
            Epochs are still chosen on the validation data.
        jobs: How many runs train at once. One small run leaves most of a GPU idle.
        overwrite: Replace tables and plots in `out` that no study wrote.
        verbose: 0 prints nothing.

    Returns:
        The rows of `table.csv`.

    Example:
        ```python
        data = prepare("questions.csv", settings, images="photos")
        rows = ablate(data, settings, "study", grid({"dropout.rate": [0.3, 0.5]}, settings))
        ```
    """
    if test is None:
        if (data := data.with_validation(settings)).validation is None:
            raise InputError("An ablation needs `test`, `validation` or a `validation_share`.")
        test = data.validation, data.features
    if not variants or not seeds:
        raise InputError("An ablation needs at least one variant and one seed.")
    questions, features = test
    out = check_output(
        out, "study", inputs=[data.train.files, questions.files], overwrite=overwrite
    )
    scores_name = f"scores-{_digest(list(questions), features.fingerprint(questions.images))}.json"

    with silenced(not verbose):
        plans = _distinct_plans(data, settings, variants)
        folders: dict[tuple[str, int], Path] = {}
        unscored: dict[Path, tuple[str, Settings]] = {}  # By the path of the scores to come.
        for seed, name in itertools.product(seeds, plans):
            plan = plans[name].override({"seed": seed})
            folder = Path(out, "runs", f"{_digest(data.fingerprint, plan.flat())}-seed{seed}")
            folders[name, seed] = folder
            if not (folder / scores_name).exists():
                unscored.setdefault(folder / scores_name, (f"{name}, seed {seed}", plan))
        if unscored and jobs > 1:
            note(describe(settings))
        calls = (
            partial(
                _train_and_score,
                data,
                plan,
                test,
                scores_path=path,
                label=f"Run {number} of {len(unscored)}: {label}",
                quiet=jobs > 1,
            )
            for number, (path, (label, plan)) in enumerate(unscored.items(), 1)
        )
        run_in_children(calls, jobs)

    trials: dict[str, list[Trial]] = {name: [] for name in plans}
    for (name, seed), folder in folders.items():
        scores = json.loads((folder / scores_name).read_bytes())
        trials[name].append(Trial(seed, folder, scores, RunFolder(folder).read_history()))
    return write_comparison(trials, out)


def _distinct_plans(
    data: TrainingData, settings: Settings, variants: Mapping[str, Changes]
) -> dict[str, Settings]:
    """Each variant's settings. One that would repeat an earlier variant gets that one's."""
    plans = {name: apply_variant(settings, changes) for name, changes in variants.items()}
    flats = [plan.flat() for plan in plans.values()]
    varied = {key for flat in flats for key in flat if flat[key] != flats[0][key]}
    if "seed" in varied:
        raise InputError("`seed` cannot vary between variants: each one runs with all the `seeds`.")
    refuse_unread(varied, plans.values(), data)

    first_names: dict[str, str] = {}
    for name, plan in plans.items():
        first = first_names.setdefault(_training_digest(plan, data), name)
        if first != name:
            note(f'Warning: for this model "{name}" is the same as "{first}", and shares its runs.')
            plans[name] = plans[first]
    if {"pooled", "mean"} <= {plan.model.vision for plan in plans.values()}:
        image = data.features.without_patches(data.train.images[0])
        if np.allclose(image.pooled, image.regions.mean(axis=0, dtype="float32"), 0.02, 1e-3):
            note(
                "Warning: these features' pooled vector is the mean of their regions, as a "
                "ResNet's is. So `model.vision=pooled` and `mean` differ only by chance."
            )
    return plans


def _training_digest(plan: Settings, data: TrainingData) -> str:
    """Equal for settings that build one model and train it in one way."""
    model = sketch(plan, data)
    config = _GENERATED.sub("", json.dumps(model.get_config(), default=str))
    flat = plan.flat()
    return _digest(
        config, [flat[key] for key in flat if not key.startswith(("model.", "dropout."))]
    )


def _train_and_score(
    data: TrainingData,
    settings: Settings,
    test: Scored,
    scores_path: Path,
    label: str,
    quiet: bool,
) -> None:
    """Write the best epoch's scores, with the last epoch's under `last`."""
    folder, (questions, features) = RunFolder(scores_path.parent), test
    note(label)
    with silenced(quiet):  # The epochs of several runs would be mixed up.
        is_trained = any(folder.path.glob("scores-*.json"))  # And scored on other questions.
        if not is_trained and fit(data, settings, folder.path, keep_last=True) is None:
            raise InputError("An ablation runs on one host.")
        model = folder.read_model(folder.read_description())
        evaluate = partial(
            Run(folder.path, model).evaluate, questions, features=features, dropout_gap=True
        )
        scores = evaluate()
        model.load_weights(folder.path / LAST_MODEL)
        write_json(scores_path, scores | {"last": evaluate(verbose=0)})
    folder.checkpoint.unlink(missing_ok=True)  # Several times the model's size.
    low, high = scores["interval"]
    note(f"{label}: accuracy {scores['accuracy']:.1f}% ({low:.1f} to {high:.1f})")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
