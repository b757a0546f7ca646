import json
import re

import pytest

from keras_vqa import InputError, Settings, preset
from keras_vqa.settings import PRESETS
from tests.support import ROOT


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_json(name):
    settings = preset(name)
    settings.check()
    assert Settings().override(json.loads(json.dumps(settings.flat()))) == settings


def test_text_becomes_each_settings_type():
    given = {
        "epochs": "3",
        "dropout.rate": ".25",
        "dropout.words": "null",
        "words.per_path": "True",
        "backbone.name": "18",
    }
    flat = Settings().override(given).flat()
    assert [flat[key] for key in given] == [3, 0.25, None, True, "18"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("learning_rate", "1", "Did you mean optimizer.learning_rate"),
        ("epochs", "1.5", "whole number"),
        ("epochs", True, "whole number"),
        ("dropout.rate", "1", "below 1"),
        ("optimizer.learning_rate", "nan", "a number"),
        ("dropout.mode", "on", "none, independent, gates, coherent"),
    ],
)
def test_bad_settings_say_what_is_expected(key, value, message):
    with pytest.raises(InputError, match=message):
        Settings().override({key: value})


def test_the_manual_names_every_setting_and_preset():
    named = set(re.findall(r"`([\w.-]+)`", (ROOT / "docs" / "settings.md").read_text()))
    assert {*Settings().flat(), *PRESETS} - named == set()
