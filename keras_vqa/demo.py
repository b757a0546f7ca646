"""The whole product, on easy-VQA: coloured shapes that come with the `easy-vqa` package."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import easy_vqa
import keras

from keras_vqa.console import note, silenced
from keras_vqa.errors import listing
from keras_vqa.exporting import export
from keras_vqa.files import PathLike
from keras_vqa.outputs import check_output
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.reporting import report
from keras_vqa.runs import write_card
from keras_vqa.training import train

_SETTINGS = {
    "backbone.name": "resnet18",
    "backbone.resolution": 96,
    "backbone.grid": 3,
    "epochs": 9,
    "questions_per_image": 4,
    "validation_share": 0.05,
    "words.width": 32,
    "encoder.units": 32,
    # Product attention on lightly dropped, unscaled regions is what finds the shape.
    "model.family": "relu",
    "model.scaling": "none",
    "dropout.regions": 0.2,
    "siamese.output": 0,
    "model.attention_units": 32,
    "model.fusion_units": 128,
    "model.classifier_units": 128,
    "dropout.rate": 0.1,
    "optimizer.average_epochs": 0.5,
}
_QUESTIONS = ("What color is the shape?", "What shape is in the image?", "Is there a circle?")


def _questions(split: str) -> QuestionSet:
    rows = zip(*getattr(easy_vqa, f"get_{split}_questions")(), strict=True)
    questions = [
        Question(number, f"{split}/images/{image}.png", text, (answer,))
        for number, (text, answer, image) in enumerate(rows)
    ]
    return QuestionSet(questions, source=f"easy-VQA {split}")


def demo(
    out: PathLike = "demo-run",
    *,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    verbose: int = 1,
) -> dict[str, Any]:
    """Train, test, ask, and write a picture, a report and a SavedModel into the run folder.

    Args:
        settings: Changes to the demo's, such as a local `backbone.name`.
        overwrite: Write into a folder that holds other files.
        verbose: 0 prints nothing.

    Returns:
        The test `scores`, a test `photo` with `answers` about it, and the `files` written.
    """
    outputs = {"picture": Path(out, "picture.png"), "report": Path(out, "report.html")}
    if keras.backend.backend() == "tensorflow":
        outputs["export"] = Path(out, "saved_model")
    for kind, path in {"run": out, **outputs}.items():
        check_output(path, kind, overwrite=overwrite)
    photos, test = Path(str(files("easy_vqa") / "data")), _questions("test")
    with silenced(not verbose):
        run = train(
            _questions("train"),
            images=photos,
            out=out,
            preset="small",
            settings={**_SETTINGS, **(settings or {})},
            overwrite=overwrite,
        )
        assert run is not None
        features = run.open_features(test, photos, None)
        scores = run.evaluate(test, features=features)
        run.folder.write_scores(scores)
        write_card(run.folder, run.description)
        answers = [run.ask(photos / test[0].image, question) for question in _QUESTIONS]
        note(f"Writing {listing(outputs.values())}")
        answers[0].save_picture(outputs["picture"], overwrite=overwrite)
        report(run, test, outputs["report"], images=photos, features=features, overwrite=overwrite)
        if "export" in outputs:
            export(run, outputs["export"], overwrite=overwrite)
    written = list(outputs.values())
    return {"scores": scores, "photo": photos / test[0].image, "answers": answers, "files": written}
