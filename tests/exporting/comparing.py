import pytest


def assert_same_answer(printed, answer, tolerance=1e-3):
    """What an export gives, beside a run's `Answer`."""
    expected = answer.to_json()
    for each in expected["answers"]:
        each["score"] = pytest.approx(each["score"], abs=tolerance)
    assert printed == expected
