import re

import numpy as np

import keras_vqa
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.reporting import analysis
from keras_vqa.scoring import Candidate


def test_the_figures_on_hand_worked_answers():
    truths = ["a", "a", "b", "B"]
    questions = QuestionSet(
        [
            Question(n, f"i{n}", "How many?", (a,), types={"type": "xy"[n // 3]})
            for n, a in enumerate(truths)
        ]
    )
    results = analysis.outcomes(
        questions, [[Candidate("a", score)] for score in (0.9, 0.5, 0.5, 0.1)]
    )
    np.testing.assert_allclose(
        analysis.coverage_curve(results), [[90, 50, 10], [25, 75, 100], [100, 200 / 3, 50]]
    )
    np.testing.assert_allclose(
        analysis.at_round_thresholds(analysis.coverage_curve(results)),
        [[0, 100, 50], [25, 75, 200 / 3], [75, 25, 100]],
    )
    assert analysis.confusions(results, "exact") == [("b", "a", 2)]
    majority = analysis.majority_accuracies(
        questions, keras_vqa.Vocabulary([], ["b", "a"], "exact")
    )
    assert analysis.by_type(questions, [majority]) == {"type": [("x", 3, [33.33]), ("y", 1, [100])]}
    shuffled = analysis.with_shuffled_photos(questions)
    assert sorted(shuffled.images) == questions.images
    assert all(a.image != b.image for a, b in zip(questions, shuffled, strict=True))


def test_the_page_stands_alone_and_text_stays_text(photo_run, shapes, tmp_path, page):
    questions = keras_vqa.read_questions(shapes / "questions.csv")
    marked = Question(
        99, "photo3", "What colour is the <script>alert(1)</script> square?", ("<b>no</b>",)
    )
    questions = questions.holding([marked, *(q for q in questions if "colour" in q.text)])
    out = keras_vqa.report(
        photo_run, questions, tmp_path / "r.html", images=shapes / "photos", other=photo_run
    )
    html = out.read_text()
    assert not re.search(r"<script|(src|href)=\"(?!data:)", html)
    model, again, shuffled, majority = map(float, re.findall(r'"total"><b>([\d.]+)%', html))
    assert model == again > 90 > 50 > shuffled >= 0 == majority
    page.goto(out.as_uri())
    wrong = page.locator("figure", has_text="alert(1)").inner_text()
    assert marked.text in wrong
    assert "Truth: <b>no</b>" in wrong
    assert "They give the same answer to 33 of 33" in page.inner_text("main")
    assert page.evaluate(
        "document.images.length > 8 && [...document.images].every(i => i.naturalWidth)"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
