"""The whole product, on easy-VQA: coloured shapes that come with the `easy-vqa` package."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import easy_vqa
import keras

from keras_vqa.console import note
from keras_vqa.exporting import export
from keras_vqa.files import PathLike
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.reporting import report
from keras_vqa.training import train

_SETTINGS = {
    "backbone.name": "resnet18",
    "backbone.resolution": 96,
    "backbone.grid": 3,
    "epochs": 6,
    "questions_per_image": 4,
    "validation_share": 0.05,
    "words.width": 32,
    "encoder.units": 32,
    "model.attention_units": 32,
    "model.fusion_units": 128,
    "model.classifier_units": 128,
    "dropout.rate": 0.1,
    "optimizer.average_epochs": 0.5,
}
_QUESTIONS = ("What shape is in the image?", "What color is the shape?", "Is there a circle?")


def _questions(split: str) -> QuestionSet:
    rows = zip(*getattr(easy_vqa, f"get_{split}_questions")(), strict=True)
    questions = [
        Question(number, f"{split}/images/{image}.png", text, (answer,))
        for number, (text, answer, image) in enumerate(rows)
    ]
    return QuestionSet(questions, source=f"easy-VQA {split}")


def demo(out: PathLike = "demo-run") -> dict[str, Any]:
    """Train, test, ask, and write a picture, a report and a SavedModel into the run folder."""
    photos, test = Path(str(files("easy_vqa") / "data")), _questions("test")
    run = train(_questions("train"), images=photos, out=out, settings=_SETTINGS)
    assert run is not None
    features = run.open_features(test, photos, None)
    scores = run.evaluate(test, features=features)
    run.folder.write_scores(scores)
    answers = [run.ask(photos / test[0].image, question) for question in _QUESTIONS]
    note("Writing a picture, a report and a SavedModel")
    written = [Path(out, "picture.png")]
    answers[0].save_picture(written[0])
    written.append(report(run, test, Path(out, "report.html"), images=photos, features=features))
    if keras.backend.backend() == "tensorflow":
        written.append(export(run, Path(out, "saved_model")))
    return {"scores": scores, "photo": photos / test[0].image, "answers": answers, "files": written}
