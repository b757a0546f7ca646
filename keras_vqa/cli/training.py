"""Commands that train."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.cli.printing import print_json, print_table
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.settings import PRESETS, parse_assignments
from keras_vqa.settings import preset as preset_settings

Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write, or to go on in.")]


def demo(out: Folder = Path("demo-run")) -> None:
    """Train on easy-VQA, and show what a run can do."""
    from keras_vqa.demo import demo as run_demo

    result = run_demo(out)
    scores = result["scores"]
    print(f"Test accuracy: {scores['accuracy']:.2f}% on {scores['questions']:,} questions")
    print(f"Photo: {result['photo']}")
    for answer in result["answers"]:
        print(f"  {answer.question}  {answer.answer} ({answer.score:.0%})")
    print("Wrote", ", ".join(map(str, result["files"])))


def train(
    data: o.Data,
    out: Folder,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    preset: o.Preset = None,
    val: o.Val = None,
    val_annotations: o.ValAnnotations = None,
    glove: o.Glove = None,
    init_from: Annotated[Path | None, Option(metavar="RUN", help="Start from its weights.")] = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    assignments: o.Set = None,
    settings: o.SettingsFile = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to DIR/tensorboard.")] = False,
) -> None:
    """Train a model. The same command again goes on from the last finished epoch."""
    changes = o.changes(settings, assignments, epochs=epochs, seed=seed)
    preset_settings(preset or "default").override(changes)  # A typo should not wait for Keras.
    questions = o.read(data, annotations, None, column)
    sources = _sources(split, column, images, features, val, val_annotations, glove)
    import keras

    run = keras_vqa.train(
        questions,
        out=out,
        **sources,
        preset=preset,
        settings=changes,
        init_from=init_from,
        callbacks=[keras.callbacks.TensorBoard(out / "tensorboard", write_graph=False)]
        if tensorboard
        else [],
    )
    if run is not None:
        scores = run.folder.read_scores()
        validated = (
            f", validation accuracy {scores['accuracy']:.2f}%" if "accuracy" in scores else ""
        )
        print(f"{out}: kept epoch {scores['epoch']}{validated}")


def tune(
    context: Context,
    data: o.Data,
    out: Folder,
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
    search: Annotated[str, Option(help="random, bayesian or hyperband.")] = "random",
    trials: Annotated[int, Option(min=1, help="For random and bayesian.")] = 20,
) -> None:
    """Search for the settings that do best on validation data."""
    changes = o.changes(None, assignments, epochs=epochs, seed=seed)
    settings = preset_settings(preset or "default").override(changes)
    questions = o.read(data, annotations, None, column)
    sources = _sources(split, column, images, features, val, val_annotations, glove)
    from keras_vqa.training import prepare, tuning

    # A setting that the user has fixed stays out of the default space.
    space = _space(vary) or {k: v for k, v in tuning.DEFAULT_SPACE.items() if k not in changes}
    ready = prepare(questions, settings, **sources)
    print_json(tuning.tune(ready, settings, out, space, search, trials, context.obj))
    note(f"Train with these by adding: --settings {out / 'best.json'}")


def ablate(
    context: Context,
    data: o.Data,
    out: Folder,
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
) -> None:
    """Compare settings over several seeds."""
    from keras_vqa.features import open_features
    from keras_vqa.questions.splits import default_split
    from keras_vqa.training import ablation, prepare
    from keras_vqa.training.studies import STUDIES

    if bool(vary) == bool(study) or (study and study not in STUDIES):
        raise InputError(f"Give either --vary or one --study of: {', '.join(STUDIES)}.")
    settings = preset_settings(preset or (STUDIES[study].preset if study else "default"))
    settings = settings.override(o.changes(None, assignments, epochs=epochs))
    variants = STUDIES[study].variants if study else ablation.grid(_space(vary), settings)
    questions = o.read(data, annotations, None, column)
    sources = _sources(split, column, images, features, val, val_annotations, glove)
    ready = prepare(questions, settings, **sources)
    scored = None
    if test:
        held = default_split(o.read(test, test_annotations, None, column), "test")
        held.require_answers()
        scored = held, open_features(held.images, images, features, ready.features.encoder)
    print_table(ablation.ablate(ready, settings, out, variants, range(seeds), scored, context.obj))
    note(f"Scored on the {'test' if test else 'validation'} questions. Tables and plots: {out}")


def presets(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Show its settings.")] = None,
    as_json: o.Json = False,
) -> None:
    """List the presets, or one preset's settings."""
    shown = preset_settings(name).flat() if name else {n: p.description for n, p in PRESETS.items()}
    if as_json:
        return print_json(shown)
    for key, value in shown.items():
        print(f"{key:<28}  {value if isinstance(value, str) else json.dumps(value)}")


def _space(vary: list[str] | None) -> Any:
    from keras_vqa.training.spaces import parse_space

    return parse_space(parse_assignments(vary or (), "--vary"))


def _sources(
    split: str | None,
    column: Any,
    images: Any,
    features: Any,
    val: Any,
    val_annotations: Any,
    glove: Any,
) -> dict[str, Any]:
    """The arguments that `train` and `prepare` share."""
    validation = o.read(val, val_annotations, None, column) if val else None
    return {
        "split": split,
        "images": images,
        "features": features,
        "validation": validation,
        "glove": glove,
    }
