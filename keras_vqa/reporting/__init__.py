"""A run and some answered questions in, one HTML page of error analysis out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from keras_vqa.answering import Run
from keras_vqa.console import silenced
from keras_vqa.features import Features, FeatureSource, Images
from keras_vqa.features import skip_missing as without_missing
from keras_vqa.files import PathLike, replacing
from keras_vqa.outputs import check_output
from keras_vqa.questions import QuestionSet
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split
from keras_vqa.reporting import analysis, charts
from keras_vqa.reporting.analysis import Outcome
from keras_vqa.reporting.gallery import Gallery
from keras_vqa.runs.hub import hub_name
from keras_vqa.scoring import calibration_bins, calibration_error, interval
from keras_vqa.scoring.scorers import percent

__all__ = ["report"]

_CONFIDENT = 0.75


def report(
    run: Run | PathLike,
    questions: Questions,
    out: PathLike,
    *,
    images: Images = None,
    features: Features = None,
    other: Run | PathLike | None = None,
    skip_missing: bool = False,
    overwrite: bool = False,
    verbose: int = 1,
) -> Path:
    """Write a self-contained page on where a run goes wrong.

    Args:
        run: A run, its folder or `hf://owner/name`.
        images, features: With both, the model reads the features and the page shows the photos.
        other: A second run, to show where the two differ.
        skip_missing: Leave out the questions whose photo is missing, and count them on the page.
        overwrite: Replace a file that is not a report.
        verbose: 0 prints nothing.

    Example:
        ```python
        keras_vqa.report("run", "questions.csv", "report.html", images="photos")
        ```
    """
    with silenced(not verbose):
        questions = default_split(as_questions(questions), "test", "val")
        questions.require_answers()
        inputs = [questions.files, images, features]
        target = check_output(out, "report", inputs=inputs, overwrite=overwrite)
        photos = images if features is None else None
        if skip_missing:
            questions = without_missing(questions, photos, features)
        runs = [each if isinstance(each, Run) else Run(each) for each in (run, other) if each]
        sources = [each.open_features(questions, photos, features) for each in runs]
        page = _template().render(_contents(runs, questions, sources, images))
    with replacing(target) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(out)


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"number": "{:,}".format, "tenths": "{:.1f}".format}
    return environment.get_template("report.html")


def _contents(
    runs: Sequence[Run], questions: QuestionSet, sources: Sequence[FeatureSource], images: Images
) -> dict[str, Any]:
    run, source = runs[0], sources[0]
    results, *others = (_outcomes(r, questions, s) for r, s in zip(runs, sources, strict=True))
    with silenced():  # What there is to say of these questions has been said.
        shuffled = _outcomes(run, analysis.with_shuffled_photos(questions), source)
    names = [each.name if others else "Model" for each in runs]
    majority = next(iter(run.vocabulary.answers), None)
    columns = [[r.accuracy for r in each] for each in (results, *others, shuffled)]
    columns.append(analysis.majority_accuracies(questions, majority))
    curve = analysis.coverage_curve(results)
    bins = calibration_bins((r.predicted.score for r in results), (r.accuracy for r in results))
    gallery = Gallery(run, source, questions, images)
    wrong = [r for r in results if r.accuracy == 0 and r.predicted.score >= _CONFIDENT]
    return {
        "title": run.name if hub_name(run.name) else Path(run.name).resolve().name,
        "source": Path(questions.source).name,
        "questions": questions,
        "names": [*names, "Photos shuffled", "Guessing" if majority is None else "Majority answer"],
        "majority": majority,
        "totals": [(percent(column), *interval(column, questions)) for column in columns],
        "trained_on": [r.trained_on(questions, s) for r, s in zip(runs, sources, strict=True)],
        "curves": charts.training(run.folder.read_history() if run.is_trained else []),
        "types": analysis.by_type(questions, columns),
        "confusions": analysis.confusions(results, questions.scorer),
        "calibration": bins,
        "calibration_error": calibration_error(bins),
        "calibration_chart": charts.calibration(bins),
        "coverage": analysis.at_round_thresholds(results),
        "coverage_chart": charts.coverage(curve),
        "suggested": analysis.suggested_threshold(results),
        "right": gallery.cards([r for r in results if r.accuracy > 0.5]),
        "wrong": {"count": len(wrong), "from": 100 * _CONFIDENT, "cards": gallery.cards(wrong)},
        "comparison": _comparison(results, others[0], names, gallery) if others else None,
    }


def _outcomes(run: Run, questions: QuestionSet, source: FeatureSource) -> list[Outcome]:
    return analysis.outcomes(questions, run.predict(questions, features=source, top=1))


def _comparison(
    ours: Sequence[Outcome], theirs: Sequence[Outcome], names: Sequence[str], gallery: Gallery
) -> dict[str, Any]:
    rival = {id(a): b for a, b in zip(ours, theirs, strict=True)}
    sides = []
    for name, sign in zip(names, (1, -1), strict=True):
        better = [r for r in ours if sign * (r.accuracy - rival[id(r)].accuracy) > 0]
        cards = [card | {"rival": rival[id(card["result"])]} for card in gallery.cards(better)]
        sides.append({"name": name, "count": len(better), "cards": cards})
    agreeing = sum(
        a.predicted.answer == b.predicted.answer for a, b in zip(ours, theirs, strict=True)
    )
    return {"agreeing": agreeing, "sides": sides}
