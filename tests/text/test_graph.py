"""An export's tokeniser beside Python's."""

import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_vqa.text import tokenize

# Marks that reorder, block or compose, Hangul letters, sigmas, and all that the rules name.
AWKWARD = (
    "aeIİoΣ5 -−!=.,:'\"?+%\u0301\u0323\u0302\u031b\u0338\u0345\u0344क\u093c\u095b\u0928"
    "\u09c7\u09be\u1100\u1161\u11a8가か\u3099何\u212b\ufe0f❤\u00ad\u0f73"
)


@pytest.fixture(scope="module", params=[False, True], ids=["without symbols", "with symbols"])
def check(request):
    import tensorflow as tf

    from keras_vqa.exporting import text as graph

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def read(texts):
        words = tf.strings.reduce_join(graph.tokenize(texts, request.param), 1, separator=" ")
        return words, graph.is_blank(texts)

    def check(texts):
        words, is_blank = read(tf.constant(texts, tf.string))
        expected = [" ".join(tokenize(text, request.param)) for text in texts]
        assert [each.decode() for each in words.numpy()] == expected
        assert is_blank.numpy().tolist() == [not text.strip() for text in texts]

    return check


@given(texts=st.lists(st.text(AWKWARD) | st.text() | st.text(st.characters(codec="ascii"))))
def test_the_graph_gives_the_same_words(check, texts):
    check(texts)


def test_every_character_is_read_alike_composed_or_not(check):
    characters = [
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(character) not in ("Cn", "Co", "Cs")
    ]
    texts = ["a".join(characters[at : at + 50]) for at in range(0, len(characters), 50)]
    check(texts + [unicodedata.normalize("NFD", text) for text in texts])
    check([character for character in characters if character.isspace()])
