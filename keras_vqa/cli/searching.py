"""Commands that train many models."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from keras_vqa.cli import options as o
from keras_vqa.cli.printing import print_json, print_table
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.outputs import check_output
from keras_vqa.settings import parse_assignments
from keras_vqa.settings import preset as preset_settings


class Search(StrEnum):
    """As a type, so that a misspelt name is refused before any photo is encoded."""

    random = "random"
    bayesian = "bayesian"
    hyperband = "hyperband"


def tune(
    data: o.Data,
    out: o.Folder,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    preset: o.Preset = None,
    val: o.Val = None,
    val_annotations: o.ValAnnotations = None,
    glove: o.Glove = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    assignments: o.Set = None,
    vary: o.Vary = None,
    search: Annotated[Search, Option(help="How trials are chosen.")] = Search.random,
    trials: Annotated[int, Option(min=1, help="For random and bayesian.")] = 20,
    skip_missing: o.SkipMissing = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Search for the settings that do best on validation data."""
    changes = o.changes(None, assignments, epochs=epochs, seed=seed)
    preset_settings(preset or "default").override(changes)  # A typo should not wait for Keras.
    read = [data, annotations, features, val, val_annotations, glove]
    check_output(out, "search", inputs=read, overwrite=overwrite)
    questions = o.read(data, annotations, None, column)
    validation = o.read(val, val_annotations, None, column) if val else None
    o.start_keras()
    from keras_vqa.training import prepare, spaces, tuning
    from keras_vqa.training.starting import starting_settings
    from keras_vqa.training.unread import changed_keys

    base = starting_settings(preset, changes, features)
    settings = base.override(changes)
    space = spaces.checked_space(_space(vary), settings)
    if both := space.keys() & changed_keys(base, changes):
        raise InputError(f"--set {min(both)} would do nothing: --vary sets it too.")
    if not space:  # A setting that the user has fixed stays out of the default space.
        space = {k: v for k, v in spaces.default_space(settings).items() if k not in changes}
    if not space:
        raise InputError("--set fixes all that a search varies by default. Give --vary.")
    spaces.refuse_unread_in(space, settings, changed_keys(base, changes))
    ready = prepare(
        questions,
        settings,
        images=images,
        features=features,
        split=split,
        validation=validation,
        glove=glove,
        skip_missing=skip_missing,
    )
    print_json(tuning.tune(ready, settings, out, space, str(search), trials, overwrite=overwrite))
    note(f"Train with these by adding: --settings {out / 'best.json'}")


def ablate(
    data: o.Data,
    out: o.Folder,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    preset: o.Preset = None,
    val: o.Val = None,
    val_annotations: o.ValAnnotations = None,
    glove: o.Glove = None,
    epochs: o.Epochs = None,
    assignments: o.Set = None,
    vary: o.Vary = None,
    study: Annotated[str | None, Option(metavar="NAME", help="A paper's table or figure.")] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Seeds 0 to N-1.")] = 3,
    test: Annotated[Path | None, Option(metavar="QUESTIONS", help="Score on these.")] = None,
    test_annotations: o.ValAnnotations = None,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Runs to train at once.")] = 1,
    skip_missing: o.SkipMissing = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare settings over several seeds."""
    read = [data, annotations, features, val, val_annotations, glove, test, test_annotations]
    check_output(out, "study", inputs=read, overwrite=overwrite)
    questions = o.read(data, annotations, None, column)
    validation = o.read(val, val_annotations, None, column) if val else None
    o.start_keras()
    from keras_vqa import features as sources
    from keras_vqa.preprocessing.preprocessor import feature_source
    from keras_vqa.questions.splits import default_split
    from keras_vqa.training import ablation, prepare, spaces
    from keras_vqa.training.starting import starting_settings
    from keras_vqa.training.studies import STUDIES, apply_variant
    from keras_vqa.training.unread import changed_keys

    if bool(vary) == bool(study) or (study and study not in STUDIES):
        raise InputError(f"Give either --vary or one --study of: {', '.join(STUDIES)}.")
    changes = o.changes(None, assignments, epochs=epochs)
    base = starting_settings(preset or (study and STUDIES[study].preset), changes, features)
    settings = base.override(changes)
    variants = STUDIES[study].variants if study else ablation.grid(_space(vary), settings)
    changed = changed_keys(base, changes)
    for key in changed.intersection(*variants.values()):
        if not (study and key.startswith("siamese.")):  # A study takes these as its weights.
            raise InputError(f"--set {key} would do nothing: every variant sets it too.")
    plans = [apply_variant(settings, each) for each in variants.values()]
    spaces.refuse_unread_by_all(changed, plans)
    held = default_split(o.read(test, test_annotations, None, column), "test") if test else None
    if held is not None:
        held.require_answers()
        held = sources.skip_missing(held, images, features) if skip_missing else held
    ready = prepare(
        questions,
        settings,
        images=images,
        features=features,
        split=split,
        validation=validation,
        glove=glove,
        skip_missing=skip_missing,
    )
    scored = None
    if held is not None:
        scored = held, feature_source([held], images, features, ready.features.encoder)
    rows = ablation.ablate(
        ready, settings, out, variants, range(seeds), scored, jobs=jobs, overwrite=overwrite
    )
    print_table([{k: v for k, v in row.items() if not k.startswith("last_")} for row in rows])
    print()
    print_table([{k: row[k] for k in row if k.startswith(("variant", "last_"))} for row in rows])
    note(f"Scored on the {'test' if test else 'validation'} questions. Tables and plots: {out}")


def _space(vary: list[str] | None) -> Any:
    from keras_vqa.training.spaces import parse_space

    return parse_space(parse_assignments(vary or (), "--vary"))
