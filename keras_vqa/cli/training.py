"""Commands that train one model, and the presets that they start from."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.cli.printing import print_json, print_pairs, with_interval
from keras_vqa.outputs import check_output
from keras_vqa.settings import PRESETS
from keras_vqa.settings import preset as preset_settings


def demo(
    out: o.Folder = Path("demo-run"), assignments: o.Set = None, overwrite: o.Overwrite = False
) -> None:
    """Train on easy-VQA, and show what a run can do."""
    check_output(out, "run", overwrite=overwrite)
    o.start_keras()
    from keras_vqa.demo import demo as run_demo

    result = run_demo(out, settings=o.changes(None, assignments), overwrite=overwrite)
    scores = result["scores"]
    print(f"Test accuracy: {with_interval(scores)} on {scores['questions']:,} questions")
    print(f"Photo: {result['photo']}")
    for answer in result["answers"]:
        print(f"  {answer.question}  {answer.answer} ({answer.score:.0%})")
    print("Wrote", ", ".join(map(str, result["files"])))


def train(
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
    init_from: Annotated[Path | None, Option(metavar="RUN", help="Start from its weights.")] = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    assignments: o.Set = None,
    settings: o.SettingsFile = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to DIR/tensorboard.")] = False,
    skip_missing: o.SkipMissing = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model. The same command again goes on from the last finished epoch."""
    changes = o.changes(settings, assignments, epochs=epochs, seed=seed)
    preset_settings(preset or "default").override(changes)  # A typo should not wait for Keras.
    read = [data, annotations, images, features, val, val_annotations, glove, init_from, settings]
    check_output(out, "run", inputs=read, overwrite=overwrite)
    questions = o.read(data, annotations, None, column)
    validation = o.read(val, val_annotations, None, column) if val else None
    o.start_keras()
    import keras

    logs = out / "tensorboard"
    run = keras_vqa.train(
        questions,
        out=out,
        images=images,
        features=features,
        preset=preset,
        settings=changes,
        split=split,
        validation=validation,
        glove=glove,
        init_from=init_from,
        callbacks=[keras.callbacks.TensorBoard(logs, write_graph=False)] if tensorboard else [],
        skip_missing=skip_missing,
        overwrite=overwrite,
    )
    if run is not None:
        scores = run.folder.read_scores()
        kind = "out-of-fold" if "folds" in scores else "validation"
        validated = f", {kind} accuracy {with_interval(scores)}" if "accuracy" in scores else ""
        print(f"{out}: kept epoch {scores['epoch']}{validated}")


def presets(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Show its settings.")] = None,
    as_json: o.Json = False,
) -> None:
    """List the presets, or one preset's settings."""
    shown = preset_settings(name).flat() if name else {n: p.description for n, p in PRESETS.items()}
    if as_json:
        return print_json(shown)
    print_pairs({k: v if isinstance(v, str) else json.dumps(v) for k, v in shown.items()})
