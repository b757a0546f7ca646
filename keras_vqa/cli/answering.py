"""Commands that use a trained run or its results."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.cli.printing import print_json, print_scores
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.outputs import check_output


def evaluate(
    run: o.RunPath,
    data: o.Data,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    dropout_gap: Annotated[
        bool, Option("--dropout-gap", help="Also score with dropout on.")
    ] = False,
    skip_missing: o.SkipMissing = False,
    as_json: o.Json = False,
    import_module: o.Imports = None,
) -> None:
    """Score a run on questions with answers."""
    questions = o.to_answer(
        o.read(data, annotations, split, column), images, features, skip_missing
    )
    o.start_keras(import_module)
    o.warn_of_unused_gpu()
    scores = keras_vqa.load(run).evaluate(
        questions, images=images, features=features, dropout_gap=dropout_gap
    )
    print_scores(scores, as_json)


def predict(
    run: o.RunPath,
    out: Annotated[Path, Option(metavar="RESULTS", help="A .json submission or a .csv table.")],
    data: o.OptionalData = None,
    question: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Ask it of every photo, for a table to correct and train on."),
    ] = None,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    others: Annotated[
        list[Path] | None, Option("--with", metavar="RUN", help="Average with it.")
    ] = None,
    top: o.Top = 3,
    skip_missing: o.SkipMissing = False,
    overwrite: o.Overwrite = False,
    import_module: o.Imports = None,
) -> None:
    """Answer every question of a file, or the same questions about every photo."""
    from keras_vqa import drafts
    from keras_vqa.scoring.results import check_results_path

    if bool(data) == bool(question):
        raise InputError(
            "Give either files of questions, or --question once for each question, in quotes."
            + (f" Received both, with {data[0]} as a file." if data else "")
        )
    inputs = [*(images or ()), *(features or ())]
    if question:
        if annotations or split or column or skip_missing:
            raise InputError(
                "--annotations, --split, --column and --skip-missing are for files of questions. "
                "Leave them out with --question."
            )
        drafts.check_draft_path(out, inputs, overwrite)
        questions = drafts.about_every_photo(question, images, features)
    else:
        questions = o.to_answer(
            o.read(data, annotations, split, column), images, features, skip_missing
        )
        check_results_path(out, questions, inputs, overwrite)
    o.start_keras(import_module)
    o.warn_of_unused_gpu()
    runs = [keras_vqa.load(path) for path in (run, *(others or ()))]
    top = top if out.suffix.lower() == ".csv" else 1
    rankings = keras_vqa.predict_together(
        runs, questions, images=images, features=features, top=top
    )
    if question:
        drafts.write_draft(out, questions, rankings, runs)
    else:
        keras_vqa.write_results(out, questions, rankings, overwrite=overwrite, runs=runs)
    print(f"{out}: {len(rankings):,} answers")


def score(
    results: Annotated[Path, Argument(metavar="RESULTS.json")],
    data: o.Data,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    as_json: o.Json = False,
) -> None:
    """Score a results file by the benchmark's own rules."""
    print_scores(keras_vqa.score(results, o.read(data, annotations, split, column)), as_json)


def ask(
    run: o.RunPath,
    photo: Annotated[str, Argument(metavar="PHOTO", help="A file; with --features, an image id.")],
    question: Annotated[str, Argument(metavar="QUESTION")],
    choice: Annotated[list[str] | None, Option(metavar="TEXT", help="A candidate answer.")] = None,
    features: o.Features = None,
    picture: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the attention.")] = None,
    top: o.Top = 5,
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
    import_module: o.Imports = None,
) -> None:
    """Answer one question about one photo."""
    if picture:
        check_output(picture, "picture", inputs=[photo, features], overwrite=overwrite)
    o.start_keras(import_module)
    answer = keras_vqa.load(run, compiled=False).ask(photo, question, choice or (), features, top)
    if picture:
        answer.save_picture(picture, overwrite=overwrite)
    if as_json:
        return print_json(answer.to_json())
    for text, confidence in answer.answers:
        print(f"{confidence:6.1%}  {text}")
    for warning in answer.warnings:
        note(f"Not sure: {warning}")


def report(
    run: o.RunPath,
    data: o.Data,
    annotations: o.Annotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    other: Annotated[Path | None, Option("--with", metavar="RUN", help="Compare with it.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="[default: report.html, in RUN if that is a folder]"),
    ] = None,
    skip_missing: o.SkipMissing = False,
    overwrite: o.Overwrite = False,
    import_module: o.Imports = None,
) -> None:
    """Write a page of error analysis."""
    questions = o.read(data, annotations, split, column)
    out = out or (run if run.is_dir() else Path()) / "report.html"  # Never in the Hub's cache.
    check_output(out, "report", inputs=[questions.files, images, features], overwrite=overwrite)
    o.start_keras(import_module)
    o.warn_of_unused_gpu()
    keras_vqa.report(
        run,
        questions,
        out,
        images=images,
        features=features,
        other=other,
        skip_missing=skip_missing,
        overwrite=overwrite,
    )
    print(out)


def serve(
    run: o.RunPath,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    import_module: o.Imports = None,
) -> None:
    """Answer over HTTP, with a page to ask on."""
    o.start_keras(import_module)
    o.warn_of_unused_gpu()
    from keras_vqa import server

    server.serve(keras_vqa.load(run), host, port)
