import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import keras_vqa
from keras_vqa.features import FeatureSource, ImageFeatures
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.text import tokenize


class Numbered(FeatureSource):
    """Image n has n % 3 + 1 regions, filled with n."""

    width = 2

    def __getitem__(self, image_id):
        regions = np.full((int(image_id) % 3 + 1, 2), int(image_id), "float16")
        return ImageFeatures(regions, np.zeros((len(regions), 4)), regions[0])

    def max_regions(self, image_ids):
        return 3


def batches_of(shapes, training=True, scorer="exact", answers=None, replicas=1, **changes):
    """`shapes` gives each question's image and length."""
    questions = QuestionSet(
        [
            Question(
                n, str(image), " ".join(f"w{n}x{i}" for i in range(length)), answers or (f"a{n}",)
            )
            for n, (image, length) in enumerate(shapes)
        ],
        scorer,
    )
    settings = keras_vqa.Settings().override(changes)
    vocabulary = keras_vqa.Vocabulary.fit(questions, settings)
    return keras_vqa.Batches(
        questions, Numbered(), vocabulary, settings, training, replicas
    ), vocabulary


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(1, 30)), min_size=1, max_size=90),
    st.integers(1, 100),
    st.integers(1, 9),
    st.booleans(),
    st.integers(1, 3),
)
def test_each_question_comes_once_with_its_own_words_image_and_target(
    shapes, size, group, training, replicas
):
    batches, vocabulary = batches_of(
        shapes, training, replicas=replicas, batch_size=size, questions_per_image=group
    )
    shapes_seen = set()
    for epoch in range(2):
        seen = []
        for step in range(len(batches)):
            inputs, targets, weights = batches.batch(step, epoch)
            shapes_seen.add(tuple(x.shape for x in inputs.values()))
            assert len(weights) % replicas == 0
            assert np.isclose(weights.mean(), 1)
            assert ((weights > 0) == (inputs["image_index"] >= 0)).all()
            for pack, slot in zip(*np.nonzero(weights), strict=True):
                question = batches.questions[
                    int(vocabulary.answers[targets[pack, slot].argmax()][1:])
                ]
                seen.append(question.id)
                lanes, steps = np.nonzero(inputs["question_index"][pack] == slot)
                assert np.ptp(lanes) == 0
                assert np.ptp(steps) == len(steps) - 1
                assert inputs["tokens"][pack, lanes, steps].tolist() == vocabulary.encode(
                    tokenize(question.text)
                )
                image = pack, inputs["image_index"][pack, slot]
                regions = inputs["regions"][image][inputs["region_mask"][image]]
                np.testing.assert_array_equal(regions, Numbered()[question.image].regions)
                assert not training or (inputs["image_index"][pack] == image[1]).sum() <= group
        assert sorted(seen) == list(range(len(shapes)))
    assert len(shapes_seen) == 1


def vqa_shaped(count):
    random = np.random.default_rng(0)
    images = np.repeat(np.arange(count), (3 + random.lognormal(0, 1.3, count)).astype(int))
    return list(zip(images[:count], 3 + random.poisson(3.3, count), strict=True))


def test_little_room_is_wasted_and_an_image_is_shared():
    batches, _ = batches_of(
        vqa_shaped(10_000), batch_size=512, questions_per_image=32, num_answers=2
    )
    inputs = [batches.batch(step)[0] for step in range(len(batches))]
    assert np.mean([x["image_index"] >= 0 for x in inputs]) > 0.9
    assert np.mean([x["tokens"] > 0 for x in inputs]) > 0.8
    slots = sum(x["region_mask"][..., 0].size for x in inputs)
    assert slots < 1.1 * len(batches.questions.images)


def test_order_follows_from_seed_and_epoch_alone():
    def order(seed, epoch):
        batches, _ = batches_of(vqa_shaped(300), seed=seed, batch_size=32, questions_per_image=2)
        return batches.layout(1, epoch).questions.tolist()

    assert order(0, 5) == order(0, 5)
    assert order(0, 5) not in (order(0, 6), order(1, 5))


def test_the_dataset_starts_at_any_epoch_however_often_it_is_opened():
    batches, _ = batches_of(vqa_shaped(40), batch_size=20, loss="softmax")
    dataset = batches.dataset(initial_epoch=3)
    for _ in range(2):
        for index, (inputs, targets, _) in zip(range(4), dataset, strict=False):
            expected = batches.batch(index % 2, 3 + index // 2)
            np.testing.assert_array_equal(inputs["tokens"], expected[0]["tokens"])
            np.testing.assert_array_equal(targets, expected[1])


def test_targets_are_soft_scores_or_drawn_afresh_from_the_votes():
    votes = ("a1",) * 7 + ("b",) * 2 + ("c",)
    options = {"scorer": "vqa", "answers": votes, "batch_size": 2000}
    soft, _ = batches_of([(0, 1)], **options)
    np.testing.assert_allclose(soft.batch(0)[1][0, 0], [1, 0.6, 0.3])
    drawn, _ = batches_of([(n, 1) for n in range(2000)], loss="softmax", **options)
    first, second = (drawn.batch(0, epoch)[1].reshape(-1, 3) for epoch in range(2))
    assert first.sum() == 2000
    np.testing.assert_allclose(first.sum(axis=0) / 2000, [0.7, 0.2, 0.1], atol=0.03)
    assert (first != second).any()


def test_the_ceiling_counts_unknown_answers_as_wrong():
    assert batches_of([(0, 1)] * 8, num_answers=2)[0].encoded.ceiling() == 25
