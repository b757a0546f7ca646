import numpy as np
import pytest
from scipy.stats import binomtest

from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring import interval, score_answers


def on_photos(photos, each=1):
    return [Question(n, f"{n // each}.jpg", "Hm?", ("yes",)) for n in range(photos * each)]


@pytest.mark.parametrize(("right", "total"), [(0, 1), (5, 5), (0, 30), (7, 20), (2000, 5000)])
def test_one_question_a_photo_gives_the_exact_binomial_interval(right, total):
    low, high = (100 * end for end in binomtest(right, total).proportion_ci())
    values = [1] * right + [0] * (total - right)
    assert interval(values, on_photos(total)) == pytest.approx([low, high], abs=(high - low) / 20)


def test_more_questions_on_the_same_photos_add_no_certainty():
    values = [1, 0, 1, 1, 0, 1]
    repeated = np.repeat(values, 50).tolist()
    assert interval(repeated, on_photos(6, 50)) == pytest.approx(interval(values, on_photos(6)))


def test_equal_scores_are_not_certain():
    low, high = interval([0.6] * 400, on_photos(4, 100))
    assert low < 30 and high > 80


@pytest.mark.parametrize("photos", [3, 20, 200])
def test_the_truth_is_covered_where_photos_differ(photos):
    random, questions = np.random.default_rng(photos), on_photos(photos, 8)
    draws = random.random((200, photos, 8)) < random.beta(0.9, 0.6, (200, photos, 1))  # 60 %
    ends = np.array([interval(draw.ravel().tolist(), questions) for draw in draws])
    assert np.mean((ends[:, 0] <= 60) & (ends[:, 1] >= 60)) >= 0.93
    assert np.mean(ends[:, 1] - ends[:, 0]) < 170 / photos**0.5


def test_the_order_of_the_questions_does_not_matter():
    values, questions = [n % 3 / 2 for n in range(40)], on_photos(10, 4)
    assert interval(values, questions) == interval(values[::-1], questions[::-1])


def test_every_accuracy_has_its_interval_and_skipped_questions_are_counted():
    questions = [
        Question(n, str(n), "Hm?", ("yes",), types={"type": "ab"[n % 2]}) for n in range(6)
    ]
    scores = score_answers(["yes", "no"] * 3, QuestionSet(questions, skipped=4))
    assert scores == {
        "accuracy": 50,
        "interval": interval([1, 0] * 3, questions),
        "questions": 6,
        "skipped": 4,
        "by_type": {"a": 100, "b": 0},
        "interval_by_type": {
            "a": interval([1] * 3, questions[::2]),
            "b": interval([0] * 3, questions[1::2]),
        },
    }
