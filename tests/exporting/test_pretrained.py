"""Exports of a run that starts from a pretrained VQA model."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_vqa
from keras_vqa.answering.ranking import Blend, rank
from keras_vqa.portable.model import ExportedModel
from keras_vqa.questions import Question
from keras_vqa.reading.reader import Pieces, Reading
from keras_vqa.text import Vocabulary
from keras_vqa.text.spelling import Speller
from tests.exporting.comparing import assert_same_answer
from tests.tiny_blip import PIECES, bert_tokenizer

if keras.backend.backend() != "tensorflow":
    pytest.skip("Export needs TensorFlow", allow_module_level=True)

import tensorflow as tf

from keras_vqa.exporting.answers import GraphAnswers
from keras_vqa.exporting.pieces import GraphPieces
from keras_vqa.exporting.spelling import GraphSpeller

QUESTIONS = ["What colour is the sqaure?", "Where is it?", "Est-ce [SEP] un carré? 好 " * 9]
AWKWARD = "aeiİsΣσ5 \t\0\u200b\ue000_-.,'?$≠é\u0301好가🙂[]"
WORDS = ["what", "Colour", "colourish", "sqaure", "teh", "reds", "wher", "a" * 101, " ", " ", " "]
texts = st.lists(st.text(AWKWARD) | st.text() | st.sampled_from(WORDS)).map("".join)


@pytest.fixture(scope="module")
def pieces():
    names = [*PIECES, ".", "'", "好", "σ", "##ς", "ᄀ", "##ᅡ", "=", "n't"]
    ours = Pieces(bert_tokenizer(names), 2, len(names), 3)
    graph = GraphPieces(ours)
    speller = Speller(["the", "square", "where", "here", "red"], ours.knows)
    specs = [tf.TensorSpec([None], tf.string)]
    mend, cut = (
        tf.function(each, input_signature=specs, autograph=False)
        for each in (GraphSpeller(speller, graph).__call__, graph.of_questions)
    )
    return ours, graph, speller, mend, cut


@given(some=st.lists(texts, min_size=1, max_size=4))
def test_the_graph_mends_and_cuts_text_as_the_libraries_do(pieces, some):
    ours, _, speller, mend, cut = pieces
    assert cut(some).to_list() == [ours.of_question(text) for text in some]
    mended = [speller.mend(text).replace("\ue000", "\ue001") for text in some]
    assert [text.decode() for text in mend(some).numpy()] == mended


@given(ids=st.lists(st.integers(0, len(PIECES) + 10)))
def test_the_graph_writes_an_answer_as_the_library_does(pieces, ids):
    ours, graph, *_ = pieces
    assert graph.text(tf.constant(ids, tf.int32)).numpy().decode() == ours.text(ids)


@pytest.mark.parametrize(
    ("scorer", "blend"), [("exact", (2, 0.5)), ("vqa", (1, 0)), ("daquar", (0, 3))]
)
def test_the_graph_blends_in_the_pretrained_models_answer_as_a_run_does(scorer, blend):
    known = ["bar_stool", "T-shirt", "t shirt", "2", "chair, table", "dog", "don't", "1,000"]
    own = ["bar stool", "t - shirt", "t shirt", "two", "table, chair", "a dog.", "dont", "cat", "?"]
    vocabulary, blend = Vocabulary(["what"], known, scorer, symbols=True), Blend(*blend)
    trained = np.random.default_rng(0).dirichlet(np.ones(len(known)), len(own)).astype("float32")
    chances = np.linspace(-3, 0, len(own), dtype="float32")
    names, scores = GraphAnswers(vocabulary, blend)(trained, tf.constant(own), chances)
    for at, answer in enumerate(own):
        reading = Reading(np.zeros(0), answer, chances[at], np.zeros(0))
        expected = rank(Question(0, "", "?"), trained[at], vocabulary, 99, reading, blend)
        found = zip(names[at].numpy(), scores[at].numpy(), strict=True)
        assert {n.decode(): s for n, s in found if s >= 0} == pytest.approx(
            dict(expected), abs=1e-6
        )


def test_a_saved_model_reads_many_questions_as_the_run_does(blip_run, shapes, tmp_path):
    out = keras_vqa.export(blip_run, tmp_path / "served", top=3)
    photos = [shapes / "photos" / f"photo{number}.png" for number in (1, 6, 1)]
    reply = tf.saved_model.load(out).signatures["serving_default"](
        image=tf.constant([photo.read_bytes() for photo in photos]), question=tf.constant(QUESTIONS)
    )
    for at, asked in enumerate(zip(photos, QUESTIONS, strict=True)):
        names, scores = zip(*blip_run.ask(*asked, top=3).answers, strict=True)
        assert tuple(name.decode() for name in reply["answers"][at].numpy()) == names
        np.testing.assert_allclose(reply["scores"][at], scores, atol=1e-3)


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_a_portable_export_reads_as_the_run_does(blip_run, shapes, tmp_path, format):
    out = keras_vqa.export(blip_run, tmp_path / "out", format=format)
    model, photo = ExportedModel(out), shapes / "photos" / "photo2.png"
    seen = model.encode(photo)
    for asked in [*zip(QUESTIONS), (QUESTIONS[0], ["dark red", "blue", "greenish"])]:
        assert_same_answer(model.ask(seen, *asked), blip_run.ask(photo, *asked))
    assert "tokenizers~=" in (out / "requirements.txt").read_text()
