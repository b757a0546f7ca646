"""A run and some answered questions in, one HTML page of error analysis out."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from keras_vqa.answering import Run
from keras_vqa.features import Features, FeatureSource, Images
from keras_vqa.files import PathLike, replacing
from keras_vqa.photos import PhotoFolders
from keras_vqa.pictures import data_url, line_chart, overlays, preview
from keras_vqa.questions import QuestionSet
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split
from keras_vqa.reporting import analysis
from keras_vqa.reporting.analysis import Outcome
from keras_vqa.scoring.scorers import percent

__all__ = ["report"]


def report(
    run: Run | PathLike,
    questions: Questions,
    out: PathLike,
    *,
    images: Images = None,
    features: Features = None,
    other: Run | PathLike | None = None,
) -> Path:
    """Write a self-contained page on where a run goes wrong.

    Args:
        images, features: With both, the model reads the features and the page shows the photos.
        other: A second run, to show where the two differ.
    """
    questions = default_split(as_questions(questions), "test", "val")
    questions.require_answers()
    runs = [each if isinstance(each, Run) else Run(each) for each in (run, other) if each]
    sources = [
        r.open_features(questions, images if features is None else None, features) for r in runs
    ]
    results, *others = (_outcomes(r, questions, s) for r, s in zip(runs, sources, strict=True))
    shuffled = _outcomes(runs[0], analysis.with_shuffled_photos(questions), sources[0])
    names = [str(r.folder.path) if other else "Model" for r in runs]
    columns = [[r.accuracy for r in each] for each in (results, *others, shuffled)]
    columns.append(analysis.majority_accuracies(questions, runs[0].vocabulary))
    names += ["Photos shuffled", "Majority answer" if runs[0].vocabulary.answers else "Guessing"]
    gallery = _Gallery(runs[0], sources[0], PhotoFolders(images) if images else None)
    galleries = {
        "Right": gallery.cards([r for r in results if r.accuracy > 0.5]),
        "Confidently wrong": gallery.cards([r for r in results if r.accuracy == 0]),
    }
    page = _template().render(
        title=runs[0].folder.path.resolve().name,
        source=Path(questions.source).name,
        count=len(questions),
        photos=len(questions.images),
        names=names,
        totals=[percent(column) for column in columns],
        curves=_training_curves(runs[0]),
        types=analysis.by_type(questions, columns),
        confusions=analysis.confusions(results, questions.scorer),
        galleries=galleries,
        comparison=_comparison(results, others[0], names, gallery) if others else None,
        **_coverage(results),
    )
    with replacing(out) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(out)


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html")


def _outcomes(run: Run, questions: QuestionSet, source: FeatureSource) -> list[Outcome]:
    return analysis.outcomes(questions, run.predict(questions, features=source, top=1))


def _chart_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _training_curves(run: Run) -> dict[str, str]:
    history = run.folder.read_history()
    epochs = [row["epoch"] for row in history]
    charts = {
        "Accuracy (%)": {"accuracy": "Training, with dropout", "val_accuracy": "Validation"},
        "Loss": {"loss": "Training"},
    }
    urls = {}
    for title, keys in charts.items():
        lines = {
            name: (epochs, [row[k] for row in history])
            for k, name in keys.items()
            if k in history[0]
        }
        urls[title] = _chart_url(line_chart(lines, "Epoch", title))
    return urls


def _coverage(results: Sequence[Outcome]) -> dict[str, Any]:
    curve = analysis.coverage_curve(results)
    places = np.searchsorted(curve[1], np.arange(2, 101)).clip(max=len(curve[1]) - 1)
    _, answered, accuracy = np.array(curve)[:, np.unique(places)]
    chart = line_chart(
        {"Most confident first": (answered, accuracy)}, "Questions answered (%)", "Accuracy (%)"
    )
    return {"coverage_chart": _chart_url(chart), "coverage": analysis.at_round_thresholds(curve)}


class _Gallery:
    def __init__(self, run: Run, features: FeatureSource, photos: PhotoFolders | None) -> None:
        self._run, self._features, self._photos = run, features, photos

    def cards(self, results: Sequence[Outcome]) -> list[dict[str, Any]]:
        return [
            {"result": r, "pictures": self._pictures(r)} for r in analysis.most_confident(results)
        ]

    def _pictures(self, result: Outcome) -> list[str]:
        if self._photos is None:
            return []
        question = result.question
        image = preview(self._photos.path(self._photos.index.position(question.image)), 280)
        answer = self._run.ask(self._features[question.image], question.text, question.choices)
        return [
            data_url(x) for x in (image, *overlays(image, answer.boxes, answer.region_attention))
        ]


def _comparison(
    ours: Sequence[Outcome], theirs: Sequence[Outcome], names: Sequence[str], gallery: _Gallery
) -> dict[str, Any]:
    rival = {id(a): b for a, b in zip(ours, theirs, strict=True)}
    sides = []
    for name, sign in zip(names, (1, -1), strict=False):
        better = [r for r in ours if sign * (r.accuracy - rival[id(r)].accuracy) > 0]
        cards = [card | {"rival": rival[id(card["result"])]} for card in gallery.cards(better)]
        sides.append({"name": name, "count": len(better), "cards": cards})
    agreeing = sum(
        a.predicted.answer == b.predicted.answer for a, b in zip(ours, theirs, strict=True)
    )
    return {"agreeing": agreeing, "sides": sides}
