import re
import shutil

import keras
import numpy as np
import pytest

import keras_vqa
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.reporting import analysis
from keras_vqa.scoring import Candidate, calibration_bins, calibration_error, interval


def answered(truths, confidences, labels=None):
    """Questions on a photo each, and the outcomes of always answering "a"."""
    questions = QuestionSet(
        [
            Question(n, f"i{n}", "How many?", (truth,), types={"type": labels[n]} if labels else {})
            for n, truth in enumerate(truths)
        ]
    )
    return questions, analysis.outcomes(questions, [[Candidate("a", x)] for x in confidences])


def test_the_figures_on_hand_worked_answers():
    questions, results = answered("aabB", (0.9, 0.5, 0.5, 0.1), "xxxy")
    np.testing.assert_allclose(
        analysis.coverage_curve(results), [[90, 50, 10], [25, 75, 100], [100, 200 / 3, 50]]
    )
    rows = analysis.at_round_thresholds(results)
    assert [row[:3] for row in rows] == [(0, 100, 50), (25, 75, 66.67), (75, 25, 100)]
    assert rows[1].interval == interval([1, 1, 0], questions.questions[:3])
    bins = calibration_bins([r.predicted.score for r in results], [r.accuracy for r in results])
    assert bins == [(10, 0, 1), (50, 50, 2), (90, 100, 1)]
    assert calibration_error(bins) == 5
    assert analysis.confusions(results, "exact") == [("b", "a", 2)]
    groups = analysis.by_type(questions, [analysis.majority_accuracies(questions, "b")])["type"]
    assert [row[:3] for row in groups["largest"]] == [("x", 3, [33.33]), ("y", 1, [100])]
    shuffled = analysis.with_shuffled_photos(questions)
    assert sorted(shuffled.images) == questions.images
    assert all(a.image != b.image for a, b in zip(questions, shuffled, strict=True))


def test_the_worst_type_shows_however_small_and_every_question_is_counted():
    labels = [f"type {n // 2}" for n in range(80)] + ["rare"]
    questions, results = answered("a" * 80 + "b", [1.0] * 81, labels)
    parts = analysis.by_type(questions, [[r.accuracy for r in results]])["type"]
    assert parts["worst"][0][:3] == ("rare", 1, [0])
    assert parts["rest"][0][:2] == ("11 more, together", 22)
    assert sum(row.size for rows in parts.values() for row in rows) == 81


@pytest.mark.parametrize(
    ("truths", "expected"),
    [("b" * 40 + "a" * 60, (25, 75, 80)), ("b" * 90 + "a" * 10, None), ("a" * 100, None)],
)
def test_the_suggested_threshold_halves_the_errors_on_enough_questions(truths, expected):
    _, results = answered(truths, np.arange(100) / 100 + 0.005)
    found = analysis.suggested_threshold(results)
    assert (found and found[:3]) == expected


def test_the_page_stands_alone_and_text_stays_text(photo_run, shapes, tmp_path, page):
    questions = keras_vqa.read_questions(shapes / "questions.csv")
    marked = Question(
        99, "photo3", "What colour is the <script>alert(1)</script> square?", ("<b>no</b>",)
    )
    lost = Question(100, "lost.png", "What colour is the square?", ("red",))
    questions = questions.holding([marked, lost, *(q for q in questions if "colour" in q.text)])
    out = keras_vqa.report(
        photo_run,
        questions,
        tmp_path / "r.html",
        images=shapes / "photos",
        other=photo_run,
        skip_missing=True,
    )
    html = out.read_text()
    assert not re.search(r"<script|(src|href)=\"(?!data:)", html)
    totals = re.findall(r'"total"><b>([\d.]+)%</b><small>([\d.]+) to ([\d.]+)', html)
    assert all(low <= score <= high > low for score, low, high in np.array(totals, float))
    model, again, shuffled, majority = (float(total[0]) for total in totals)
    assert model == again > 90 > 50 > shuffled >= 0 == majority

    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(out.as_uri())
    wrong, text = page.locator("figure", has_text="alert(1)").inner_text(), page.inner_text("main")
    assert marked.text in wrong
    assert "Truth: <b>no</b>" in wrong
    assert wrong.startswith("Attention: ")
    assert "75% or more: 1." in text
    assert "They give the same answer to 33 of 33" in text
    assert "Another 1 are left out" in text
    assert re.search(r"was trained on 2\d of these questions and 2\d of these photos", text)
    assert page.evaluate(
        "document.images.length > 8 && [...document.images].every(i => i.naturalWidth)"
    )
    assert page.get_by_alt_text("Accuracy against confidence").is_visible()
    widths = page.locator(".bar").evaluate_all("bars => bars.map(bar => bar.offsetWidth)")
    assert max(widths) - min(widths) <= 1
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_detector_boxes_and_a_folders_own_photos_are_drawn(shapes, tmp_path):
    folder, boxes = tmp_path / "data", np.array([[0, 0, 0.4, 0.3], [0.5, 0.4, 0.9, 1]], "float32")
    folder.mkdir()
    shutil.copy(shapes / "photos" / "photo0.png", folder)
    (folder / "metadata.csv").write_text("file_name,question,answer\nphoto0.png,Which?,this\n")
    image = ImageFeatures(np.array([[0.0], [3.0]]), boxes, np.ones(1))
    store = write_store(tmp_path / "f.h5", [("photo0.png", image)], EncoderId("detector"))
    preprocessor = keras_vqa.Preprocessor.from_questions(folder, features=store)
    inputs = preprocessor.inputs("regions")
    outputs = {
        "logits": keras.ops.sum(inputs["regions"], axis=1),
        "region_attention": keras.ops.softmax(inputs["regions"], axis=1),
    }
    run = keras_vqa.save(tmp_path / "run", keras.Model(inputs, outputs), preprocessor)
    html = keras_vqa.report(run, folder, tmp_path / "r.html", features=store).read_text()
    assert 'alt="Photo photo0.png"' in html
    assert 'alt="Attention: 95% on the brightest of 2 regions"' in html
