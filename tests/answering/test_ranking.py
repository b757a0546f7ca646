"""Blending a trained model's confidences with a pretrained one's, and choosing how far."""

import numpy as np
import pytest

from keras_vqa.answering.ranking import Blend, rank
from keras_vqa.questions import Question
from keras_vqa.reading.reader import Reading
from keras_vqa.text import Vocabulary
from keras_vqa.training.calibration import _TEMPERATURES, Outcome, best_fit

VOCABULARY = Vocabulary(["<padding>", "<unknown>"], ["red", "blue", "bar_stool"], "exact")
CONFIDENCES = np.array([0.6, 0.1, 0.3])


def ranked(own, blend, choices=()):
    question = Question(0, "photo", "What?", choices=tuple(choices))
    by_text = np.log([choices[text] for text in question.choices])
    reading = Reading(np.zeros(1), own, np.log(0.8), by_text)
    return dict(rank(question, CONFIDENCES, VOCABULARY, 9, reading, blend))


def test_the_pretrained_answer_takes_a_share_by_its_odds():
    # Odds of 4, times a quarter or 1, are a half or four fifths.
    known = {"red": 0.3, "blue": 0.05, "bar_stool": 0.65}
    assert ranked("bar stool", Blend(0.25, 1)) == pytest.approx(known)
    new = {"dog": 0.8, "red": 0.12, "blue": 0.02, "bar_stool": 0.06}
    assert ranked("dog", Blend(0.25, 1)) == pytest.approx(new)
    assert ranked("dog", Blend(1, 0)) == pytest.approx({"red": 0.6, "blue": 0.1, "bar_stool": 0.3})


def test_what_no_known_choice_got_goes_by_the_choices_text():
    choices = {"dark red": 0.03, "blue": 0.01}
    assert ranked("dog", Blend(), choices) == pytest.approx({"dark red": 0.675, "blue": 0.325})
    assert ranked("dog", Blend(1, 0), choices) == pytest.approx({"dark red": 0, "blue": 0.1})


def test_calibration_finds_the_temperature_and_whom_to_trust():
    random, none = np.random.default_rng(0), np.zeros(len(_TEMPERATURES))

    def outcome(own_is_right):
        logit = random.normal(2, 1)
        confidence = 1 / (1 + np.exp(-3 * logit / _TEMPERATURES))  # Three times too bold.
        is_right = not own_is_right and random.random() < 1 / (1 + np.exp(-logit))
        return Outcome(confidence, none + is_right, none, own_is_right, 0.3, is_new=own_is_right)

    held_out = [outcome(at % 10 == 0) for at in range(3000)]
    _, temperature, blend = best_fit(held_out, new_answers=True)
    assert temperature == pytest.approx(3, rel=0.15)
    assert blend.known < 0.2 and blend.new > 10
    assert best_fit(held_out, new_answers=False)[2].new == 0
