import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_vqa
from keras_vqa.batches.packing import Packer
from keras_vqa.batches.ragged import Ragged
from keras_vqa.batches.words import WordTree, word_places
from keras_vqa.inputs import CLOSING_STEPS, Signature

QUESTION = st.lists(st.integers(1, 3), min_size=1, max_size=9)


@given(
    st.lists(st.tuples(st.integers(0, 6), QUESTION), min_size=1, max_size=60),
    st.integers(1, 70),
    st.booleans(),
    st.integers(1, 3),
)
def test_each_question_is_read_back_from_its_last_word(asked, batch_size, share, replicas):
    images, questions = zip(*asked, strict=True)
    tokens = Ragged(questions)
    tree = WordTree(tokens, share)
    numbers = np.unique(images, return_inverse=True)[1]
    layout = Packer(numbers, tree, batch_size, 4, 0, replicas).layout(1)
    placed = tree.place(layout.questions)
    for pack, slots in enumerate(layout.questions):
        names = ("words", "previous", "question_index")
        words, previous, owners = (placed[name][pack].ravel() for name in names)
        held = [questions[number] for number in slots[slots >= 0]]
        for slot, question in enumerate(held):
            (path,) = np.nonzero(owners == slot)
            assert len(path) == 1
            while (before := previous[path[0]]) >= 0:
                assert before % tree.steps < min(path[0] % tree.steps, tree.steps - CLOSING_STEPS)
                path = [before, *path]
            assert tokens.values[words[path]].tolist() == question
        openings = [tuple(question[:n]) for question in held for n in range(1, len(question))]
        assert (words >= 0).sum() == len(held) + len(set(openings) if share else openings)


@pytest.mark.parametrize(
    ("preset", "training", "words"),
    [("bottom-up-relu", True, 4), ("bottom-up", True, 6), ("bottom-up", False, 4)],
)
def test_words_under_dropout_are_not_shared(preset, training, words):
    signature = Signature(("previous",), packed=True, sizes={})
    tree = word_places(
        Ragged([[5, 6, 7], [5, 6, 8]]), signature, keras_vqa.preset(preset), training
    )
    pack = np.array([[0, 1]])
    tree.size_for(pack)
    assert (tree.place(pack)["words"] >= 0).sum() == words
