"""BLIP's towers and the reader, against what Transformers 5.27 gives with the same weights."""

import numpy as np
import pytest

from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.features import EncoderId
from keras_vqa.reading import reader as reading
from keras_vqa.reading.loading import open_reader
from keras_vqa.reading.reader import Asked, Reader
from tests.support import close

QUESTIONS = ("What colour is the square?", "how many squares, reddish?", "where")
PATCHES = [[0.2933, 0.417, -1.1334], [0.4213, 1.2013, -0.1386]]
ENDLESS = " ".join(["yes"] * 15)
# The answer, its log-probability, that of "dark red", and the mean of the encoder's first feature.
RECORDED = [
    ("##w", -3.3268, -13.5978, -1.3977),
    ("##w", -3.0383, -13.1969, -0.3432),
    ("y", -4.8719, -13.64, -1.7593),
    (ENDLESS, -19.3022, -12.4256, -1.2082),
    ("color", -4.3774, -13.8399, -1.9155),
    (ENDLESS, -27.4038, -14.2287, -2.3148),
]


@pytest.fixture(scope="module")
def parts(blip_folder):
    encoder = EncoderId.of_backbone(str(blip_folder), 32, 0)
    pixels = np.random.RandomState(1).randint(0, 256, (2, 32, 32, 3)).astype("uint8")
    regions, pooled = ImageBackbone(encoder).model.predict_on_batch(pixels)
    return open_reader(encoder), np.concatenate([pooled[:, None], regions], axis=1)


def read(reader, patches):
    asked = [Asked(text, ("no", "dark red")) for text in QUESTIONS]
    return list(reader.read((reader.remember(photo), asked) for photo in patches))


def test_it_gives_what_transformers_gives(parts):
    reader, patches = parts
    close(patches[:, 5, :3], PATCHES, 2e-4)
    for found, (answer, *numbers) in zip(read(reader, patches), RECORDED, strict=True):
        assert found.answer == answer
        ours = found.log_probability, found.choice_log_probabilities[1], found.vector[4, 0]
        close(ours, numbers, 3e-4)


def test_a_reading_depends_neither_on_its_company_nor_on_padding(parts, monkeypatch):
    reader, patches = parts
    together = read(reader, patches)
    monkeypatch.setattr(reading, "_PIECES_PER_CALL", 16)
    monkeypatch.setattr(reading, "_PIECES_PER_ROUND", 12)
    apart = read(Reader(reader.graphs, reader.pieces, room=lambda _: 16), patches)
    for first, second in zip(together, apart, strict=True):
        assert first.answer == second.answer
        for name in ("vector", "choice_log_probabilities", "attention"):
            close(getattr(first, name), getattr(second, name), 1e-4)


def test_a_users_marks_stay_text_and_a_long_question_is_cut(parts):
    pieces = parts[0].pieces
    assert pieces.of_question("a [SEP] b").count(pieces.end) == 1
    assert len(pieces.of_question("red " * 500)) == reading.MAX_QUESTION_PIECES
