"""The dropout paper's presets start learning at once, and their siamese terms act."""

import keras
import numpy as np
import pytest

import keras_vqa
from keras_vqa.features import EncoderId, ImageFeatures, write_store
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.settings import PRESETS
from keras_vqa.training import prepare
from keras_vqa.training.compiling import make_loss, with_siamese_loss
from keras_vqa.training.job import Job
from tests.support import close, gradients, normal, sigmoid, softmax, tiny, tiny_model

ENHANCED = [name for name in PRESETS if name.endswith("-enhanced")]
WIDTH = 384


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    regions = [normal(2, WIDTH, seed=number) for number in range(4)]
    images = [(n, ImageFeatures(r, np.zeros((2, 4)), r[0])) for n, r in enumerate(regions)]
    return write_store(tmp_path_factory.mktemp("store") / "f.h5", images, EncoderId("test"))


def gradient_shares(settings, store, num_answers):
    """For each tap, the size of its term's gradient over that of the task's, at the start."""
    names = [f"w{number}" for number in range(num_answers)]
    texts = [" ".join(names[5 * n : 5 * n + 4]) for n in range(4)]
    questions = QuestionSet([Question(n, str(n), texts[n], (names[n],)) for n in range(4)])
    vocabulary = keras_vqa.Vocabulary(["<padding>", "<unknown>", *names[:20]], names, "exact")
    batch = keras_vqa.Batches(questions, store, vocabulary, settings, training=True).batch(0)
    inputs, targets, weights = keras.tree.map_structure(lambda x: np.repeat(x, 2, axis=0), batch)
    keras.utils.set_random_seed(0)
    model = keras_vqa.build_model(settings, vocabulary, WIDTH)

    def size(trainer, task_weight):
        loss = make_loss(settings)
        trainer.compile(loss=lambda y, logits: task_weight * loss.call(y, logits))
        found = gradients(
            lambda: trainer.compute_loss(inputs, targets, trainer(inputs, training=True), weights),
            weights=model.trainable_weights,
        )
        return np.sqrt(sum(np.vdot(gradient, gradient) for gradient in found))

    def only(tap):
        others = {f"siamese.{other}": 0 for other in settings.siamese.weights if other != tap}
        return with_siamese_loss(model, settings.override(others))

    task = size(model, task_weight=1)
    return {tap: size(only(tap), task_weight=0) / task for tap in settings.siamese.weights}


@pytest.mark.parametrize("preset", ENHANCED)
def test_at_full_size_each_taps_gradient_is_a_material_share_of_the_tasks(store, preset):
    settings = keras_vqa.preset(preset)
    shares = gradient_shares(settings, store, settings.num_answers)
    assert "output" in shares
    assert all(0.01 < share < 3 for share in shares.values()), shares


@pytest.mark.parametrize(("loss", "num_answers"), [("sigmoid", 20), ("softmax", 3000)])
def test_the_share_holds_for_any_number_of_answers_and_either_loss(store, loss, num_answers):
    changes = {"loss": loss, "encoder.depth": 1, "encoder.paths": 1}
    shares = gradient_shares(
        keras_vqa.preset("bottom-up-enhanced").override(changes), store, num_answers
    )
    assert all(0.01 < share < 3 for share in shares.values()), shares


@pytest.mark.parametrize(("loss", "probabilities"), [("sigmoid", sigmoid), ("softmax", softmax)])
def test_the_baseline_starts_from_the_answers_frequencies(shapes, loss, probabilities):
    settings = keras_vqa.Settings().override(tiny("bottom-up") | {"loss": loss})
    job = Job(
        prepare(shapes / "questions.csv", settings, features=shapes / "features.h5"), settings
    )
    given = [question.answers[0] for question in job.data.train]
    frequencies = [given.count(answer) / len(given) for answer in job.vocabulary.answers]
    close(probabilities(job.candidate.get_layer("answers").bias.numpy()), frequencies)


def test_at_one_layer_all_four_structures_are_the_baseline_as_in_table_4(shapes):
    logits = []
    for structure in ("ssg", "srg", "srgd", "srgcd"):
        model, batches = tiny_model(shapes, "bottom-up", {"encoder.structure": structure}, False)
        logits.append(model(batches.batch(0)[0]))
    for other in logits[1:]:
        close(other, logits[0])
